/* Answers a request for a list with the items of every node, and `missing_nodes`.
 *
 * A node's cursor means nothing to the others, so a page takes two rounds: each node gives a whole
 * page, and a node of which only a part is used is then asked for just that many, which yields its
 * cursor for that place. */
#pragma once

#include "server/daemon/fleet/internal.h"

/* With no `time_field` the list has no order and no pages. `only` is one node's name, or NULL. */
void gather_list(struct fleet *fleet, struct request *request, const char *time_field,
                 const char *only);
