/* Making one list of the nodes' lists. `pages` is {NODE: {items, next}}, and each node's items come
 * newest first by the member `time_field`. No sockets and no clock. */
#pragma once

#include "common/json.h"

/* How many of each node's items belong among the first `limit`: {NODE: count}. It stops short where
 * a node's next page could hold newer items than the others' remaining ones. */
json_t *merge_shares(json_t *pages, const char *time_field, size_t limit);
/* All of the items, newest first. Of two with one `id` it keeps the first, or one that is
 * `current`. */
json_t *merge_items(json_t *pages, const char *time_field);
/* Adds a name to a sorted array, unless it is there. */
void merge_name(json_t *names, const char *name);

/* A fleet's cursor holds {NODE: that node's cursor, or ""} for the nodes that have more. With none
 * it is null. */
json_t *merge_cursor_write(const json_t *positions);
json_t *merge_cursor_read(const char *cursor, struct error *err);
