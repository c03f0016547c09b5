/* Files and folders described as the file ops give them. These block. */
#pragma once

#include "common/error.h"

/* An entry as docs/guest-protocol.md describes it, with its `path`. With `follow`, a link there
 * stands for what it leads to. */
json_t *entry_read(const char *path, bool follow, struct error *err);
/* The same, following a link, and for a folder with `items` down to `depth` and `truncated`. */
json_t *entry_list(const char *path, int64_t depth, struct error *err);
