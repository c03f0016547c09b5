/* A base is somebody's own image, which takes the place of the default image's Debian. It comes
 * from a registry, an archive, an OCI folder or a Dockerfile. guest-desktop/image/import turns it
 * into a folder of its recipe, after which the source is not needed. */
#pragma once

#include "common/error.h"

#define BASE_SECRETS_MAX 16

/* The options of `deskbox image build`. Any may be NULL. */
struct base_options {
    const char *from, *dockerfile, *context, *target, *authfile;
    const json_t *build_args; /* NAME=VALUE, or NAME for the environment's value */
    const json_t *secrets;    /* ID=PATH */
};

struct base;

/* Finds the source, with the caller's own rights and working directory. `*base` is NULL if the
 * options name none. */
bool base_open(struct base **base, const struct base_options *options, struct error *err);
void base_free(struct base *base);
/* The paths that base_import() reads, for service_user_enter(). The reference is borrowed. */
const json_t *base_paths(const struct base *base);
/* Creates `folder`. A source that cannot be read, built or used is an ERROR_BAD_REQUEST. */
bool base_import(const struct base *base, const char *folder, struct error *err);

/* Has this host the programs that base_import() needs? If not, an ERROR_UNSUPPORTED says so. */
bool base_check_host(struct error *err);
