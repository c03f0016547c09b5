/* Applies one file's part of a patch. A hunk has no line numbers: it is placed by the lines that it
 * keeps and removes. Kept lines stay byte for byte as the file has them. */
#pragma once

#include "server/worker/editor/patch.h"

/* The work, in bytes looked at or moved, that one patch may cost. */
#define HUNKS_EFFORT ((int64_t)1 << 30)

/* `file` is empty for one that is created. After a failure it may hold the earlier hunks' changes.
 * This uses up some of `*effort`. */
bool hunks_apply(const struct patch_file *change, struct buffer *file, int64_t *effort,
                 struct error *err);
