/* Passing a client's request to another node. It travels sealed and with the client's own token,
 * which that node checks as it would any other. */
#pragma once

#include "server/daemon/fleet/internal.h"

/* Answers the request with what `node` makes of it. */
void forward_request(struct fleet *fleet, struct request *request, const char *node);

/* The two halves of that: the message for members_call(), and giving its answer to the client. */
json_t *forward_message(const struct request *request);
void forward_answer(struct request *request, const json_t *answer);

/* On the other node: turns the call's request into the one in the message, and runs that. */
void forward_receive(struct request *request, const json_t *message);
