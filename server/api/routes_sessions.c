/* Creating, listing, sharing and ending sessions. */
#include "server/api/routes.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/api/relay.h"
#include "server/session/sessions.h"
#include "server/store/policies.h"
#include "server/store/tokens.h"

#define SHARE_DEFAULT_S 3600

const struct field SESSION_FIELDS[] = {
    {"isolation", FIELD_TEXT, "One of the server's levels; by default its first",
     .choices = "kvm, emulated, container"},
    {"width", FIELD_INTEGER, "Of the screen; 1280 by default", .min = 640, LIMIT_SCREEN_WIDTH},
    {"height", FIELD_INTEGER, "800 by default", .min = 480, LIMIT_SCREEN_HEIGHT},
    {"url", FIELD_TEXT, "A page to open", .min = 1, 8192},
    {"policy", FIELD_TEXT | FIELD_OBJECT, "A policy's name (`web`), or for an admin a document"},
    {"ttl_s", FIELD_INTEGER, "How long it lives; an hour by default", .min = 1,
     LIMIT_SESSION_TTL_S},
    {"idle_timeout_s", FIELD_INTEGER, "How long it lives unused; 15 minutes by default", .min = 1,
     LIMIT_SESSION_TTL_S},
    {"labels", FIELD_TEXT_OBJECT, "Your own notes, 256 bytes each", .max = LIMIT_LABELS},
    {"image", FIELD_TEXT, "An image built with `deskbox image build --name`", .min = 1, 63},
    {"size", FIELD_TEXT, "Of the machine; medium by default", .choices = "small, medium, large"},
    {0},
};

static bool check_labels(json_t *labels, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(labels, name, value)
        if (strlen(name) > LIMIT_LABEL || json_string_length(value) > LIMIT_LABEL)
            return error_set(err, ERROR_TOO_LARGE, "the label \"%.60s\" is over %d bytes", name,
                             LIMIT_LABEL);
    return true;
}

static bool check_isolation(const struct server_config *config, const struct token *token,
                            const json_t *grants, const char *level, struct error *err)
{
    for (size_t i = 0; i < config->level_count; i++)
        if (text_equal(level, isolation_name(config->levels[i])))
            return i == 0 || token->role == ROLE_ADMIN ||
                   json_array_has_string(json_object_get(grants, "isolation"), level) ||
                   error_set(err, ERROR_FORBIDDEN, "this token has no grant for isolation \"%s\"",
                             level);
    return error_set(err, ERROR_UNSUPPORTED,
                     "this server does not run \"%s\"; add it to deskbox serve --isolation", level);
}

static bool check_policy(const struct token *token, const json_t *grants, const json_t *policy,
                         struct error *err)
{
    if (token->role == ROLE_ADMIN)
        return true;
    if (!json_is_string(policy))
        return error_set(err, ERROR_FORBIDDEN, "only an admin may supply a policy; name one");
    return json_array_has_string(json_object_get(grants, "policies"), json_string_value(policy)) ||
           error_set(err, ERROR_FORBIDDEN, "this token has no grant for the policy \"%.64s\"",
                     json_string_value(policy));
}

static json_t *record_new(struct server *server, struct request *request)
{
    char id[17];
    crypto_random_name(id, sizeof(id));
    json_t *record = json_pack(
        "{ss ss ss si si ss ss ss ss ss s{} si si so sn sn sn si s{ss} s{si si sn} sn}", "id", id,
        "state", "starting", "isolation", isolation_name(server->config->levels[0]), "width", 1280,
        "height", 800, "project", request_project(request), "subject",
        request_token(request)->subject, "policy", POLICY_DEFAULT_NAME, "image", "default", "size",
        "medium", "labels", "ttl_s", LIMIT_SESSION_TTL_DEFAULT_S, "idle_timeout_s",
        LIMIT_SESSION_IDLE_DEFAULT_S, "created_at", json_time(clock_wall_ms()), "expires_at",
        "ended_at", "end_reason", "seq", 0, "controller", "kind", "agent", "waiting", "approvals",
        0, "downloads", 0, "help", "page");
    json_object_update_existing(record, request_body(request));
    return record;
}

static struct session *session_from_request(struct server *server, struct request *request,
                                            struct error *err)
{
    const struct token *token = request_token(request);
    if (*token->session) {
        error_set(err, ERROR_FORBIDDEN, "a session's own token cannot create sessions");
        return NULL;
    }
    json_auto_t *record = record_new(server, request);
    json_auto_t *grants = tokens_document(server->database, token->id, err);
    json_t *policy = json_object_get(record, "policy");
    if (!grants || !check_labels(json_object_get(record, "labels"), err) ||
        !check_isolation(server->config, token, grants, json_get_string(record, "isolation", ""),
                         err) ||
        !check_policy(token, grants, policy, err) || !sessions_admit(server->sessions, err))
        return NULL;
    json_t *order = policies_resolve(server, request_project(request), policy, err);
    if (!order)
        return NULL;
    json_object_set(record, "policy", json_object_get(order, "name"));
    json_object_set(order, "url", json_object_get(request_body(request), "url"));
    json_object_set_new(order, "actor", token_actor(token));

    struct session *session = session_new(server, STEAL(record));
    session->order = order;
    session->creator =
        json_pack("{ss ss}", "token_id", token->id, "base_url", request_base_url(request));
    if (session_save(session, err))
        return session;
    session_abandon(session);
    return NULL;
}

static void on_creator_leave(void *owner)
{
    session_end(owner, "its creator left before it started", NULL, NULL);
}

static void create_session(struct server *server, struct request *request)
{
    static const struct request_ops UNREPEATABLE = {.on_leave = on_creator_leave};
    struct job *job = route_create_job(server, request, "session");
    if (!job)
        return;
    struct error err;
    struct session *session = session_from_request(server, request, &err);
    if (!session) {
        job_finish(job, outcome_of_error(&err), false);
        return;
    }
    session->creation = job;
    if (!request_key(request))
        request_watch(request, &UNREPEATABLE, session);
    sessions_start_queued(server->sessions);
}

static void list_sessions(struct server *server, struct request *request)
{
    json_t *arguments = sessions_visible_arguments(request_token(request));
    json_array_append_new(arguments, json_pack("s?", request_query(request, "state")));
    struct error err;
    json_t *page =
        route_page(server, request, "sessions",
                   SESSIONS_VISIBLE_SQL("id") " AND (?4 IS NULL OR state = ?4)", arguments, &err);
    size_t index;
    json_t *record;
    json_array_foreach(json_object_get(page, "items"), index, record) {
        struct session *live = sessions_find(server->sessions, json_get_string(record, "id", ""));
        if (live)
            json_object_update(record, live->record);
    }
    respond_outcome(request, page, &err);
}

static void get_session(struct server *server, struct request *request)
{
    struct error err;
    respond_outcome(request,
                    sessions_record(server->sessions, request_token(request),
                                    request_part(request, "id"), &err),
                    &err);
}

static void delete_session(struct server *server, struct request *request)
{
    const char *id = request_part(request, "id");
    struct error err;
    json_auto_t *record = sessions_record(server->sessions, request_token(request), id, &err);
    json_auto_t *actor = token_actor(request_token(request));
    struct session *session = record ? sessions_find(server->sessions, id) : NULL;
    if (session)
        session_end(session, "deleted", actor, route_waiter(request, 200));
    else
        respond_outcome(request, STEAL(record), &err);
}

static const struct field SHARE_FIELDS[] = {
    {"ttl_s", FIELD_INTEGER, "How long the link works; an hour by default", .min = 1,
     LIMIT_SESSION_TTL_S},
    {0},
};

static void share_session(struct server *server, struct request *request)
{
    struct session *session = relay_session(server, request);
    if (!session)
        return;
    const struct token *token = request_token(request);
    int64_t expires_ms = token_expiry_within(
        token, json_get_integer(request_body(request), "ttl_s", SHARE_DEFAULT_S));
    struct error err;
    json_t *url = session_view_url(session, request_base_url(request), token->id, token->subject,
                                   expires_ms, &err);
    respond_outcome(request,
                    url ? json_pack("{so so}", "view_url", url, "expires_at", json_time(expires_ms))
                        : NULL,
                    &err);
}

const struct route session_routes[] = {
    {"POST", "/v1/sessions", ROLES_DRIVE, create_session, BODY_JSON,
     "Starts a session, and answers once its desktop has painted", SESSION_FIELDS},
    {"GET", "/v1/sessions", ROLES_ANY, list_sessions, BODY_NONE,
     "Lists sessions, newest first; `?state=` filters"},
    {"GET", "/v1/sessions/{id}", ROLES_ANY, get_session, BODY_NONE, "Describes a session"},
    {"DELETE", "/v1/sessions/{id}", ROLES_DRIVE, delete_session, BODY_NONE,
     "Ends a session, and answers once nothing but its replay is left"},
    {"POST", "/v1/sessions/{id}/share", ROLES_OPERATE, share_session, BODY_JSON,
     "Makes a view-only link that expires", SHARE_FIELDS},
    {0},
};
