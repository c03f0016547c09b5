/* The console's files, read into memory at the start: no request ever names a path on the disk. */
#pragma once

#include "server/daemon/http/route.h"

/* `embed_origins`, which is borrowed, may put the embeddable view in a frame. */
struct assets *assets_load(const json_t *embed_origins);
void assets_free(struct assets *assets);

extern const struct route console_routes[];
