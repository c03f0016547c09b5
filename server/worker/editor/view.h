/* A text file as a model reads it: UTF-8 with LFs, a range of lines at a time. */
#pragma once

#include "common/error.h"
#include "server/worker/editor/lines.h"

/* Turns UTF-16 that has a byte order mark into UTF-8. Refuses a file that is not text. */
bool view_decode(struct buffer *file, struct error *err);
/* Gives {text, first_line, last_line, total_lines, truncated}: as many whole lines from `first` to
 * `last` as fit, or the start of the first one. `last` may be past the end. */
json_t *view_lines(struct span text, size_t first, size_t last, size_t max_characters,
                   struct error *err);
