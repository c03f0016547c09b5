/* Asking a client to show its user a link: URL elicitation. What the client answers decides
 * nothing, so it is not read. */
#pragma once

#include "server/daemon/mcp/reply.h"

/* A call has at most one, so that its user is not asked over and over. */
struct elicitation {
    char id[25]; /* empty until it is asked */
};

/* Whether a client's capabilities include it. */
bool elicitation_is_offered(const json_t *capabilities);
/* Asks about an item of waiting.h, if the client can be asked. Returns true if that took the reply:
 * a stateless client is asked by a result, and then repeats its request with the id as its
 * `requestState`. */
bool elicitation_ask(struct elicitation *elicitation, struct reply *reply, const json_t *item);
/* Tells the client that its user need not be asked any longer. */
void elicitation_complete(const struct elicitation *elicitation, struct reply *reply);
