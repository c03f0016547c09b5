/* Tokens and tickets. */
#include "server/api/routes.h"

#include "common/text.h"
#include "policy/policy.h"
#include "server/api/socket.h"
#include "server/api/tickets.h"
#include "server/fleet/fleet.h"
#include "server/profiles/profiles.h"
#include "server/session/sessions.h"
#include "server/store/tokens.h"

#define TEN_YEARS_S ((int64_t)10 * 366 * 86400)

const struct field TOKEN_FIELDS[] = {
    {"role", FIELD_TEXT, "What it may do", true,
     .choices = "agent, viewer, operator, auditor, admin"},
    {"subject", FIELD_TEXT, "The person or program; an operator must have one", .min = 1,
     SUBJECT_CHARACTERS},
    {"project", FIELD_TEXT, "By default the caller's", .min = 1, NAME_SIZE - 1},
    {"session", FIELD_TEXT, "The one session that it is good for"},
    {"policies", FIELD_TEXT_LIST, "Those that its sessions may name; `web` by default", .max = 100},
    {"profiles", FIELD_TEXT_LIST, "Browser profiles that it may use; `crm-*` is all that start so",
     .max = 100},
    {"isolation", FIELD_TEXT | FIELD_TEXT_LIST, "Levels that it may use beside the default"},
    {"ttl_s", FIELD_INTEGER, "How long it works; by default until revoked", .min = 1, TEN_YEARS_S},
    {0},
};

/* Leaves a list of the levels' proper names. */
static bool check_levels(json_t *document, struct error *err)
{
    json_t *given = json_object_get(document, "isolation");
    json_auto_t *names = json_is_string(given) ? json_pack("[O]", given) : json_incref(given);
    json_auto_t *levels = json_array();
    enum isolation level;
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (!isolation_parse(json_string_value(json_array_get(names, i)), &level, err))
            return false;
        json_array_append_new(levels, json_string(isolation_name(level)));
    }
    return json_object_set(document, "isolation", levels) == 0;
}

static bool check_session(struct server *server, const struct token *caller, json_t *document,
                          struct error *err)
{
    const char *id = json_get_string(document, "session", NULL);
    if (!id)
        return true;
    if (role_from_name(json_get_string(document, "role", NULL)) & ROLES_AUDIT)
        return error_set(err, ERROR_BAD_REQUEST, "session is for agents, viewers and operators");
    struct session *session = sessions_running(server->sessions, caller, id, err);
    return session && json_object_set_new(document, "project", json_string(session->project)) == 0;
}

static json_t *draft_token(struct server *server, struct request *request, json_t **shown,
                           struct error *err)
{
    const struct token *caller = request_token(request);
    json_auto_t *document = json_pack("{ss s[s]}", "project", request_project(request), "policies",
                                      POLICY_DEFAULT_NAME);
    json_object_update(document, request_body(request));
    int64_t expires_ms = token_expiry_within(caller, json_get_integer(document, "ttl_s", 0));
    json_object_del(document, "ttl_s");
    if (text_equal(json_get_string(document, "role", NULL), "operator") &&
        !json_object_get(document, "subject")) {
        error_set(err, ERROR_BAD_REQUEST, "an operator needs a subject: the person's name");
        return NULL;
    }
    if (!token_check_project(caller, json_get_string(document, "project", ""), err) ||
        !check_levels(document, err) || !profiles_check_grants(document, err) ||
        !check_session(server, caller, document, err))
        return NULL;
    return tokens_draft(STEAL(document), caller->id, expires_ms, shown);
}

static void on_token_shared(void *owner, json_t *outcome)
{
    job_finish(owner, json_incref(outcome), !json_object_get(outcome, "error"));
}

static void create_token(struct server *server, struct request *request)
{
    struct job *job = route_create_job(server, request, "token");
    if (!job)
        return;
    struct error err;
    json_auto_t *shown = NULL;
    json_auto_t *draft = draft_token(server, request, &shown, &err);
    if (draft && server->fleet && !json_get_string(shown, "session", NULL)) {
        json_object_set_new(draft, "kind", json_string("token"));
        fleet_share(server->fleet, STEAL(draft), STEAL(shown), on_token_shared, job);
    } else if (draft && tokens_insert(server->database, draft, &err)) {
        job_finish(job, STEAL(shown), true);
    } else {
        job_finish(job, outcome_of_error(&err), false);
    }
}

/* In a fleet the tokens of sessions differ from node to node, and so are listed only by session. */
static void list_tokens(struct server *server, struct request *request)
{
    const struct token *caller = request_token(request);
    json_t *arguments = json_pack("[s? s? i]", caller->crosses_projects ? NULL : caller->project,
                                  request_query(request, "session"), !server->fleet);
    struct error err;
    respond_outcome(
        request,
        route_page(server, request, "tokens",
                   "(?1 IS NULL OR project = ?1) AND (session IS ?2 OR ?2 IS NULL AND ?3)",
                   arguments, &err),
        &err);
}

static void revoke_token(struct server *server, struct request *request)
{
    const char *id = request_part(request, "id");
    struct error err;
    if (!tokens_check_revocable(server->database, request_token(request), id, &err)) {
        respond_error(request, &err);
    } else if (server->fleet && !strchr(id, '-')) {
        struct waiter *waiter = route_waiter(request, 200);
        fleet_share(server->fleet, json_pack("{ss ss}", "kind", "token", "name", id), json_object(),
                    waiter->on_outcome, waiter->owner);
    } else {
        bool revoked = tokens_delete(server->database, id, &err);
        sockets_check_tokens(server);
        respond_outcome(request, revoked ? json_object() : NULL, &err);
    }
}

static void describe_caller(struct server *server, struct request *request)
{
    struct error err;
    respond_outcome(request, tokens_document(server->database, request_token(request)->id, &err),
                    &err);
}

static const struct field TICKET_FIELDS[] = {
    {"session", FIELD_TEXT, "Whose socket it will open; a fleet needs to know"},
    {0},
};

static void create_ticket(struct server *server, struct request *request)
{
    const char *node = server->config->node;
    const char *ticket = tickets_issue(server->tickets, request_token(request));
    respond_json(request, 201,
                 json_pack("{so}", "ticket",
                           node ? json_sprintf("%s-%s", node, ticket) : json_string(ticket)));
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
