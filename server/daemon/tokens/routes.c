#include "server/daemon/tokens/routes.h"

#include "common/text.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/http/http.h"
#include "server/daemon/http/request.h"
#include "server/daemon/sessions/session.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/store/records.h"
#include "server/daemon/store/tokens.h"
#include "server/daemon/tokens/grants.h"
#include "server/daemon/tokens/tickets.h"
#include "server/protocol/jobs.h"
#include "server/protocol/token.h"

#define TEN_YEARS_S ((int64_t)10 * 366 * 86400)

const struct field TOKEN_FIELDS[] = {
    {"role", FIELD_TEXT, "What it may do", true,
     .choices = "agent, viewer, operator, auditor, admin"},
    {"roles", FIELD_TEXT_LIST, "More roles, for a person; `agent` goes with no other", .max = 5},
    {"subject", FIELD_TEXT, "The person or program; an operator must have one", .min = 1,
     SUBJECT_CHARACTERS},
    {"project", FIELD_TEXT, "By default the caller's", .min = 1, NAME_SIZE - 1},
    {"session", FIELD_TEXT, "The one session that it is good for"},
    GRANT_FIELDS,
    {"ttl_s", FIELD_INTEGER, "How long it works; by default until revoked", .min = 1, TEN_YEARS_S},
    {0},
};

/* An agent's role stands alone, so that no agent can approve what it has asked for. */
static bool read_roles(json_t *document, unsigned *roles, struct error *err)
{
    if (!roles_parse(json_object_get(document, "roles"), roles, err))
        return false;
    *roles |= role_from_name(json_get_string(document, "role", NULL));
    if (*roles & ROLE_AGENT && *roles != ROLE_AGENT)
        return error_set(err, ERROR_BAD_REQUEST, "an agent's token can have no other role");
    if (*roles & ROLE_OPERATOR && !json_object_get(document, "subject"))
        return error_set(err, ERROR_BAD_REQUEST, "an operator needs a subject: the person's name");
    roles_write(*roles, document);
    return true;
}

static bool check_session(struct sessions *sessions, const struct token *caller, unsigned roles,
                          json_t *document, struct error *err)
{
    const char *id = json_get_string(document, "session", NULL);
    if (!id)
        return true;
    if (roles & ROLES_AUDIT)
        return error_set(err, ERROR_BAD_REQUEST, "session is for agents, viewers and operators");
    struct session *session = sessions_running(sessions, caller, id, err);
    return session &&
           json_object_set_new(document, "project", json_string(session->record.project)) == 0;
}

static json_t *draft_token(struct sessions *sessions, struct request *request, json_t **shown,
                           struct error *err)
{
    const struct token *caller = request_token(request);
    json_auto_t *document =
        json_pack("{ss ss}", "project", request_project(request), "created_by", caller->subject);
    json_object_update(document, request_body(request));
    int64_t expires_ms = token_expiry_within(caller, json_get_integer(document, "ttl_s", 0));
    json_object_del(document, "ttl_s");
    unsigned roles;
    if (!read_roles(document, &roles, err) ||
        !token_check_project(caller, json_get_string(document, "project", ""), err) ||
        !grants_check(document, err) || !check_session(sessions, caller, roles, document, err))
        return NULL;
    return tokens_draft(STEAL(document), token_as_parent(caller), expires_ms, shown);
}

static void on_token_stored(void *owner, json_t *outcome)
{
    job_finish(owner, json_incref(outcome), !json_object_get(outcome, "error"));
}

static void create_token(void *owner, struct request *request)
{
    struct token_routes *routes = owner;
    struct job *job = route_create_job(request, "token");
    if (!job)
        return;
    struct error err;
    json_t *shown = NULL, *draft = draft_token(routes->sessions, request, &shown, &err);
    if (draft)
        records_change(routes->records, draft, shown, on_token_stored, job);
    else
        job_finish(job, outcome_of_error(&err), false);
}

/* In a fleet the tokens of sessions differ from node to node, and so are listed only by session. */
static void list_tokens(void *owner, struct request *request)
{
    const struct records *records = ((struct token_routes *)owner)->records;
    struct page page;
    struct error err;
    json_t *list = NULL;
    if (request_page(request, &page, &err))
        list = tokens_list(records->database, request_token(request),
                           request_query(request, "session"), !records->share, page, &err);
    respond_outcome(request, list, &err);
}

static void revoke_token(void *owner, struct request *request)
{
    struct records *records = ((struct token_routes *)owner)->records;
    struct http *http = request->http;
    const char *id = request_part(request, "id");
    struct error err;
    if (!tokens_check_revocable(records->database, request_token(request), id, &err)) {
        respond_error(request, &err);
        return;
    }
    struct waiter *waiter = route_waiter(request, 200);
    records_change(records, json_pack("{ss ss}", "kind", "token", "name", id), json_object(),
                   waiter->on_outcome, waiter->owner);
    http_check_tokens(http);
}

static void describe_caller(void *owner, struct request *request)
{
    const struct records *records = ((struct token_routes *)owner)->records;
    struct error err;
    respond_outcome(request, tokens_document(records->database, request_token(request)->id, &err),
                    &err);
}

static const struct field TICKET_FIELDS[] = {
    {"session", FIELD_TEXT, "Whose socket it will open; a fleet needs to know"},
    {0},
};

static void create_ticket(void *owner, struct request *request)
{
    json_t *ticket = tickets_issue(((struct token_routes *)owner)->tickets, request_token(request));
    respond_json(request, 201, json_pack("{so}", "ticket", ticket));
}

const struct route token_routes[] = {
    {"POST", "/v1/tokens", ROLE_ADMIN, create_token, BODY_JSON,
     "Makes a token, which is shown this once", TOKEN_FIELDS},
    {"GET", "/v1/tokens", ROLE_ADMIN, list_tokens, BODY_NONE,
     "Lists the tokens; `?session=` filters"},
    {"DELETE", "/v1/tokens/{id}", ROLE_ADMIN, revoke_token, BODY_NONE,
     "Revokes a token and those derived from it, and closes their sockets"},
    {"GET", "/v1/whoami", ROLES_ANY, describe_caller, BODY_NONE, "Describes the caller's token"},
    {"POST", "/v1/tickets", ROLES_ANY, create_ticket, BODY_JSON,
     "A `ticket` that opens one WebSocket within 30 s, as `?ticket=`", TICKET_FIELDS},
    {0},
};
