/* Where the archive is, and how to get in: the --archive-* options of `deskbox serve`. */
#pragma once

#include "common/json.h"

/* Entries for a table of fields. */
/* clang-format off */
#define ARCHIVE_OPTIONS                                                                           \
    {"archive_endpoint", FIELD_TEXT, "the URL of an S3-compatible store for ended replays"},      \
    {"archive_bucket", FIELD_TEXT, "its bucket, which must exist"},                               \
    {"archive_prefix", FIELD_TEXT, "a folder within the bucket"},                                 \
    {"archive_region", FIELD_TEXT, "its region; us-east-1 by default"},                           \
    {"archive_credentials", FIELD_TEXT, "a file with aws_access_key_id and aws_secret_access_key"}, \
    {"archive_role", FIELD_BOOLEAN, "use the AWS role of this instance or container instead"},    \
    {"archive_ca", FIELD_TEXT, "a PEM file to trust for the store, instead of the system's"}
/* clang-format on */

/* Zeroed, there is no archive. */
struct archive_settings {
    const char *bucket_url; /* with no final slash */
    const char *prefix;     /* empty, or with a final slash */
    const char *region;
    const char *credentials_path; /* or NULL for a role */
    const char *ca;               /* PEM */
    unsigned free_disk_percent;   /* which a fetch leaves free */
};

/* Reads the files that the options name. The strings are borrowed from `options`, which gains
 * members for them. */
bool archive_settings_read(struct archive_settings *settings, json_t *options, struct error *err);
