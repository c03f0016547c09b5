#include "server/daemon/tokens/tickets.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/store/tokens.h"

#include <string.h>

#define TICKET_LENGTH 32

struct ticket {
    char text[TICKET_LENGTH + 1];
    int64_t expires_ms;
    struct token token;
};

struct tickets {
    struct database *database;
    const char *node;
    size_t issued;
    struct ticket ring[LIMIT_TICKETS];
};

struct tickets *tickets_new(struct database *database, const char *node)
{
    struct tickets *tickets = NEW(struct tickets);
    tickets->database = database;
    tickets->node = node;
    return tickets;
}

json_t *tickets_issue(struct tickets *tickets, const struct token *token)
{
    struct ticket *ticket = &tickets->ring[tickets->issued++ % LIMIT_TICKETS];
    crypto_random_name(ticket->text, sizeof(ticket->text));
    ticket->expires_ms = clock_monotonic_ms() + LIMIT_TICKET_S * 1000;
    ticket->token = *token;
    return tickets->node ? json_sprintf("%s-%s", tickets->node, ticket->text)
                         : json_string(ticket->text);
}

bool tickets_redeem(struct tickets *tickets, const char *text, struct token *token,
                    struct error *err)
{
    const char *dash = tickets->node ? strchr(text, '-') : NULL;
    if (dash && text_after(text, tickets->node) != dash)
        return error_set(err, ERROR_UNAUTHORIZED,
                         "the ticket is another node's; for a session's socket, name the `session` "
                         "in POST /v1/tickets");
    text = dash ? dash + 1 : text;
    int64_t now = clock_monotonic_ms();
    for (size_t i = 0; i < LIMIT_TICKETS && strlen(text) == TICKET_LENGTH; i++) {
        struct ticket *ticket = &tickets->ring[i];
        if (ticket->expires_ms <= now || CRYPTO_memcmp(ticket->text, text, TICKET_LENGTH) != 0)
            continue;
        ticket->expires_ms = 0;
        *token = ticket->token;
        json_auto_t *still_valid = tokens_document(tickets->database, token->id, err);
        return still_valid;
    }
    return error_set(err, ERROR_UNAUTHORIZED,
                     "the ticket is unknown, used or expired; POST /v1/tickets gives another");
}
