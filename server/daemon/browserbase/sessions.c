/* Creating, describing and releasing a session, and its live view. */
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/browserbase/settings.h"
#include "server/daemon/config/config.h"
#include "server/daemon/profiles/profiles.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/opening.h"
#include "server/daemon/sessions/relay.h"
#include "server/protocol/mapping.h"

#define FIRST_CLIENT_S 300

static const char *status_of(const json_t *record)
{
    const char *state = json_get_string(record, "state", "");
    const char *reason = json_get_string(record, "end_reason", "");
    if (text_equal(state, "starting"))
        return "PENDING";
    if (text_equal(state, "failed"))
        return "ERROR";
    if (!text_equal(state, "ended"))
        return "RUNNING";
    return text_equal(reason, END_OF_TTL) || text_equal(reason, END_OF_IDLE) ||
                   text_equal(reason, END_OF_SLEEP) || text_equal(reason, END_WITHOUT_CLIENT)
               ? "TIMED_OUT"
               : "COMPLETED";
}

json_t *browserbase_describe_session(const json_t *record)
{
    const char *created = json_get_string(record, "created_at", "");
    const char *ended = json_get_string(record, "ended_at", NULL);
    return json_pack("{sO sO ss ss ss ss ss* ss sb si ss* sO*}", "id",
                     json_object_get(record, "id"), "projectId", json_object_get(record, "project"),
                     "status", status_of(record), "createdAt", created, "startedAt", created,
                     "updatedAt", ended ?: created, "endedAt", ended, "expiresAt",
                     json_get_string(record, "expires_at", created), "keepAlive",
                     !json_object_get(record, "linger_s"), "proxyBytes", 0, "contextId",
                     json_get_string(record, "profile", NULL), "userMetadata",
                     json_object_get(record, "user_metadata"));
}

static json_t *connect_url(const struct request *request, const struct session *session,
                           const char *secret)
{
    return json_sprintf("ws%s/v1/connect?session=%s&token=%s",
                        text_after(request_base_url(request), "http"), session->record.id, secret);
}

/* With its addresses, while it runs. */
static json_t *describe(struct sessions *sessions, const struct request *request, const char *id,
                        struct error *err)
{
    const struct token *token = request_token(request);
    json_auto_t *record = sessions_record(sessions, token, id, err);
    if (!record)
        return NULL;
    json_auto_t *described = browserbase_describe_session(record);
    struct session *session = sessions_find(sessions, id);
    if (!session || session->phase != SESSION_RUNNING)
        return STEAL(described);
    AUTO_FREE char *secret = session_token(session, ROLE_AGENT, token, 0, err);
    if (!secret)
        return NULL;
    json_object_update_new(
        described, json_pack("{so ss ss+}", "connectUrl", connect_url(request, session, secret),
                             "signingKey", secret, "seleniumRemoteUrl", request_base_url(request),
                             "/browserbase/webdriver"));
    return STEAL(described);
}

void browserbase_get_session(void *owner, struct request *request)
{
    const struct browserbase *browserbase = owner;
    struct error err;
    respond_outcome(
        request, describe(browserbase->sessions, request, request_part(request, "id"), &err), &err);
}

/* Creating */

struct creation {
    struct request *request;
    struct opening opening;
};

static void on_created(void *owner, json_t *outcome)
{
    AUTO_FREE struct creation *creation = owner;
    struct sessions *sessions = creation->opening.sessions;
    const char *id = json_get_string(outcome, "id", "");
    struct error err;
    if (outcome_failed(outcome, &err)) {
        respond_error(creation->request, &err);
        return;
    }
    struct session *session = sessions_find(sessions, id);
    json_t *answer = describe(sessions, creation->request, id, &err);
    if (answer) {
        linger_await_client(session, FIRST_CLIENT_S);
        respond_json(creation->request, 201, answer);
    } else {
        session_end(session, err.message, NULL, NULL);
        respond_error(creation->request, &err);
    }
}

static void on_creator_leave(void *owner)
{
    AUTO_FREE struct creation *creation = owner;
    opening_cancel(&creation->opening);
    respond_error(creation->request, ERROR(ERROR_CANCELLED, "the client left"));
}

const char *browserbase_session_profile(const struct request *request)
{
    const json_t *browser = json_object_get(request_body(request), "browserSettings");
    return json_get_string(json_object_get(browser, "context"), "id", NULL);
}

/* Our own create would make a profile of a mistyped name. */
static bool check_context(struct profiles *profiles, const struct request *request,
                          struct error *err)
{
    const char *name = browserbase_session_profile(request);
    json_auto_t *profile = name ? profiles_find(profiles, request_token(request), name, err) : NULL;
    return !name || profile;
}

void browserbase_create_session(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_leave = on_creator_leave};
    struct sessions *sessions = ((struct browserbase *)owner)->sessions;
    struct error err;
    json_auto_t *fields = settings_translate(request_body(request), request_limits(request), &err);
    if (!fields || !check_context(sessions->profiles, request, &err)) {
        respond_error(request, &err);
        return;
    }
    struct creation *creation = NEW(struct creation);
    creation->request = request;
    request_watch(request, &OPS, creation);
    opening_start(&creation->opening, sessions, request, STEAL(fields), on_created, creation);
}

/* Releasing */

struct release {
    struct request *request;
    struct waiter waiter;
};

static void on_released(void *owner, json_t *outcome)
{
    AUTO_FREE struct release *release = owner;
    struct error err;
    respond_outcome(release->request,
                    outcome_failed(outcome, &err) ? NULL : browserbase_describe_session(outcome),
                    &err);
}

void browserbase_release_session(void *owner, struct request *request)
{
    static const struct field FIELDS[] = {
        {"status", FIELD_TEXT, .required = true, .choices = "REQUEST_RELEASE"},
        {"projectId", FIELD_TEXT},
        {0}};
    struct sessions *sessions = ((struct browserbase *)owner)->sessions;
    const char *id = request_part(request, "id");
    struct error err;
    json_auto_t *record = fields_check(FIELDS, request_body(request), &err)
                              ? sessions_record(sessions, request_token(request), id, &err)
                              : NULL;
    struct session *session = record ? sessions_find(sessions, id) : NULL;
    if (!session) {
        respond_outcome(request, record ? browserbase_describe_session(record) : NULL, &err);
        return;
    }
    struct release *release = NEW(struct release);
    *release = (struct release){request, {on_released, release}};
    json_auto_t *actor = token_actor(request_token(request));
    session_end(session, "released", actor, &release->waiter);
}

/* The live view */

static json_t *live_urls(struct session *session, const struct request *request, struct error *err)
{
    const struct token *token = request_token(request);
    const char *base_url = request_base_url(request);
    uint64_t ttl_s = 0;
    if (!request_query_number(request, "expiresIn", LIMIT_SESSION_TTL_S, &ttl_s, err))
        return NULL;
    if (request_query(request, "expiresIn") && ttl_s == 0) {
        error_set(err, ERROR_BAD_REQUEST, "expiresIn must be at least 1");
        return NULL;
    }
    AUTO_FREE char *viewer = session_token(session, ROLE_VIEWER, token, (int64_t)ttl_s, err);
    AUTO_FREE char *agent =
        viewer ? session_token(session, ROLE_AGENT, token, (int64_t)ttl_s, err) : NULL;
    if (!agent)
        return NULL;
    /* Tools show the console's link to a model, so it follows the rule of MCP's. The embedded view
     * has no sign-in. */
    bool signs_in = config_others_can_reach(session->sessions->config);
    return json_pack("{so so so s[]}", "debuggerUrl",
                     session_console_url(session, base_url, "", signs_in ? NULL : viewer),
                     "debuggerFullscreenUrl",
                     session_console_url(session, base_url, "embed.html", viewer), "wsUrl",
                     connect_url(request, session, agent), "pages");
}

struct live_view {
    struct request *request;
    json_t *urls;
};

/* The links matter most when a person has to step in, so they come even if the tabs do not. */
static void on_tabs(void *owner, json_t *result, const struct error *err)
{
    AUTO_FREE struct live_view *view = owner;
    size_t index;
    json_t *tab;
    json_array_foreach(json_object_get(result, "items"), index, tab)
        if (text_equal(json_get_string(tab, "type", NULL), "page"))
            json_array_append_new(
                json_object_get(view->urls, "pages"),
                json_pack("{ss ss ss ss sO sO}", "id", json_get_string(tab, "id", ""), "url",
                          json_get_string(tab, "url", ""), "title",
                          json_get_string(tab, "title", ""), "faviconUrl", "", "debuggerUrl",
                          json_object_get(view->urls, "debuggerUrl"), "debuggerFullscreenUrl",
                          json_object_get(view->urls, "debuggerFullscreenUrl")));
    respond_json(view->request, 200, view->urls);
}

void browserbase_debug_session(void *owner, struct request *request)
{
    static const struct stream_ops OPS = {.on_close = on_tabs};
    struct session *session = relay_session(((struct browserbase *)owner)->sessions, request);
    if (!session)
        return;
    struct error err;
    json_t *urls = live_urls(session, request, &err);
    if (!urls) {
        respond_error(request, &err);
        return;
    }
    struct live_view *view = NEW(struct live_view);
    *view = (struct live_view){request, urls};
    session_open_stream(session, request_token(request), request_base_url(request),
                        json_pack("{ss ss s{}}", "op", "ask", "method", "cdp_list", "params"), &OPS,
                        view);
}
