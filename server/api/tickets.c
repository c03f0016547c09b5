#include "server/api/tickets.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/limits.h"
#include "server/store/tokens.h"

#include <string.h>

#define TICKET_LENGTH 32

struct ticket {
    char text[TICKET_LENGTH + 1];
    int64_t expires_ms;
    struct token token;
};

struct tickets {
    struct database *database;
    size_t issued;
    struct ticket ring[LIMIT_TICKETS];
};

struct tickets *tickets_new(struct database *database)
{
    struct tickets *tickets = NEW(struct tickets);
    tickets->database = database;
    return tickets;
}

void tickets_free(struct tickets *tickets)
{
    free(tickets);
}

const char *tickets_issue(struct tickets *tickets, const struct token *token)
{
    struct ticket *ticket = &tickets->ring[tickets->issued++ % LIMIT_TICKETS];
    crypto_random_name(ticket->text, sizeof(ticket->text));
    ticket->expires_ms = clock_monotonic_ms() + LIMIT_TICKET_S * 1000;
    ticket->token = *token;
    return ticket->text;
}

bool tickets_redeem(struct tickets *tickets, const char *text, struct token *token,
                    struct error *err)
{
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
