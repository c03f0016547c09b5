/* The console's files, read into memory at the start: no request ever names a path on the disk. */
#pragma once

#include "server/api/route.h"

struct assets *assets_load(void);
void assets_free(struct assets *assets);

/* `embed_origins` may put the embeddable view in a frame. */
void assets_answer(const struct assets *assets, const json_t *embed_origins,
                   struct request *request, const char *name);
