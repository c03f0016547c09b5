/* From the options of E2B's sandboxes to our own fields, and back. No I/O happens here. */
#pragma once

#include "server/protocol/limits.h"
#include "server/protocol/session_record.h"

#define SANDBOX_TIMEOUT_DEFAULT_S 300
#define SANDBOX_METADATA_BYTES (64 * 1024)

/* The fields for session_create(), but for the image or snapshot. Tidies `body`. */
json_t *sandbox_options_translate(json_t *body, const struct limits *limits, struct error *err);
/* The parameters of `firewall`, for the body of an update of the network. */
json_t *sandbox_options_firewall(json_t *body, struct error *err);
/* Checks a body that may have a `timeout`, and gives that or the default, or 0 on failure. */
int64_t sandbox_options_timeout_s(const json_t *body, const char *name, const struct limits *limits,
                                  struct error *err);
/* Refuses the `false` with which a member of that name asks to keep the files alone. */
bool sandbox_options_check_memory(const json_t *body, const char *name, struct error *err);

/* {metadata, lifecycle, network, allowInternetAccess?, volumeMounts} */
json_t *sandbox_options_describe(const struct session_record *record);
/* Borrowed: what it was created with, or else its labels. */
json_t *sandbox_options_metadata(const struct session_record *record);

/* Reads the query parameter `metadata`, which is a form whose names and values were escaped once
 * more beforehand. */
json_t *sandbox_options_parse_filter(const char *text, struct error *err);
bool sandbox_options_match(const json_t *metadata, json_t *filter);
