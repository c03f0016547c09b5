/* The console's files, read into memory at the start: no request ever names a path on the disk. */
#pragma once

#include "server/daemon/http/route.h"

/* Their Content-Security-Policy, but for who may frame them. */
#define ASSETS_POLICY                                                                       \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; " \
    "connect-src 'self'; base-uri 'none'; form-action 'none'"

/* `embed_origins`, which is borrowed, may put the embeddable view in a frame. */
struct assets *assets_load(const json_t *embed_origins);
void assets_free(struct assets *assets);
/* A file's text and its type, or NULL. */
const char *assets_find(const struct assets *assets, const char *name, const char **type);

extern const struct route console_routes[];
