/* Tickets stand in for a token in a WebSocket's URL, once and briefly, so that a proxy's log holds
 * nothing of use. */
#pragma once

#include "server/api/token.h"
#include "server/store/database.h"

struct tickets *tickets_new(struct database *database);
void tickets_free(struct tickets *tickets);

/* Borrowed until the next call. */
const char *tickets_issue(struct tickets *tickets, const struct token *token);
bool tickets_redeem(struct tickets *tickets, const char *text, struct token *token,
                    struct error *err);
