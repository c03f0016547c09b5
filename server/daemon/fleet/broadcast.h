/* Asks every node, this one included, the same request in a client's name. */
#pragma once

#include "server/daemon/fleet/internal.h"

/* `answers` is {NODE: {status, body}}, and `missing` the sorted names of the nodes that could not
 * answer. Both are borrowed. It must answer the request. */
typedef void broadcast_done(struct fleet *fleet, struct request *request, json_t *answers,
                            json_t *missing);

/* Steals `changes`, which replace members of forward_message(), and may be NULL. If `most`
 * broadcasts and lists are under way, the request is refused instead. */
void broadcast_start(struct fleet *fleet, struct request *request, json_t *changes, size_t most,
                     broadcast_done *done);
