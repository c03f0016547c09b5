/* A command's output, cut to what a model should be given. */
#pragma once

#include "common/json.h"

/* Gives {stdout, stderr} from the result of `exec` or `shell`, with at most `max_characters`
 * between them. What is too long keeps its start and its end, and says so in the middle. */
json_t *output_shorten(const json_t *result, size_t max_characters);
/* Appends `text` on a line of its own, unless it is empty. */
void output_add_line(struct buffer *out, const char *text);
