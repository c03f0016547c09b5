/* Tickets stand in for a token in a WebSocket's URL, once and briefly, so that a proxy's log holds
 * nothing of use. */
#pragma once

#include "server/daemon/store/database.h"
#include "server/protocol/token.h"

/* `node` may be NULL. Free the tickets with free(). */
struct tickets *tickets_new(struct database *database, const char *node);

/* The ticket, as a JSON string. On a named node it is "NODE-ticket". */
json_t *tickets_issue(struct tickets *tickets, const struct token *token);
bool tickets_redeem(struct tickets *tickets, const char *text, struct token *token,
                    struct error *err);
