/* The routes that a session's worker answers: methods, files, its policy and WebSockets. */
#include "common/limits.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/http/route.h"
#include "server/daemon/http/socket.h"
#include "server/daemon/sessions/daemon_request.h"
#include "server/daemon/sessions/discovery.h"
#include "server/daemon/sessions/relay.h"
#include "server/daemon/store/policies.h"
#include "server/protocol/fields.h"
#include "server/protocol/methods.h"
#include "server/protocol/order.h"
#include "server/protocol/token.h"

static void post_method(void *owner, struct request *request)
{
    struct session *session = relay_session(owner, request);
    const char *name = request_part(request, "method");
    struct error err;
    if (session && !method_find_public(name, &err))
        respond_error(request, &err);
    else if (session)
        relay_call(session, request, name, json_incref(request_body(request)), false);
}

static void get_screenshot(void *owner, struct request *request)
{
    relay_query(owner, request, "screenshot", NULL, true);
}

static void get_thumbnail(void *owner, struct request *request)
{
    relay_query(owner, request, "thumbnail", NULL, true);
}

static void get_file(void *owner, struct request *request)
{
    relay_query(owner, request, "file_get", NULL, true);
}

static void put_file(void *owner, struct request *request)
{
    relay_file(owner, request, "file_put");
}

static void delete_file(void *owner, struct request *request)
{
    relay_query(owner, request, "file_delete", NULL, false);
}

static void open_socket(void *owner, struct request *request, const char *op,
                        enum relay_framing framing, struct message_limit limit)
{
    static const struct field QUERY[] = {{"after", FIELD_INTEGER},
                                         {"cols", FIELD_INTEGER},
                                         {"rows", FIELD_INTEGER},
                                         {"process", FIELD_TEXT},
                                         {0}};
    struct session *session = relay_session(owner, request);
    if (session)
        relay_socket(session, request,
                     json_pack("{ss so ss*}", "op", op, "params",
                               route_query_params(request, QUERY), "target",
                               request_part(request, "target")),
                     framing, limit);
}

static void open_control(void *owner, struct request *request)
{
    struct message_limit limit = {(size_t)request_limits(request)->call_bytes, "call_bytes"};
    open_socket(owner, request, "control", RELAY_TEXT, limit);
}

static void open_vnc(void *owner, struct request *request)
{
    open_socket(owner, request, "vnc", RELAY_BYTES, (struct message_limit){2 * LIMIT_CLIPBOARD});
}

static void open_cdp(void *owner, struct request *request)
{
    /* The worker holds it to the session's own, which may be lower. */
    struct message_limit limit = {LIMIT_CDP_MESSAGE, "cdp_message_bytes"};
    open_socket(owner, request, "cdp", RELAY_TEXT, limit);
}

static void open_pty(void *owner, struct request *request)
{
    open_socket(owner, request, "pty", RELAY_TERMINAL, (struct message_limit){MIB - 1});
}

static void get_policy(void *owner, struct request *request)
{
    struct session *session = relay_session(owner, request);
    if (session)
        relay_call(session, request, "policy_get", json_object(), false);
}

static void put_policy(void *owner, struct request *request)
{
    struct sessions *sessions = owner;
    struct session *session = relay_session(sessions, request);
    if (!session)
        return;
    json_t *body = request_body(request);
    json_t *name = json_object_size(body) == 1 ? json_object_get(body, "policy") : NULL;
    AUTO_SESSION_POLICY struct session_policy policy = {0};
    struct error err;
    if (policies_resolve(sessions->database, sessions->vault, session->record.project, name ?: body,
                         &policy, &err) &&
        daemon_request_issue_policy(session, &policy, &err))
        relay_call(session, request, "policy_set", session_policy_write(&policy), false);
    else
        respond_error(request, &err);
}

#define SESSION "/v1/sessions/{id}"

const struct route stream_routes[] = {
    {"GET", SESSION "/control", ROLES_WATCH, open_control, BODY_SOCKET,
     "Methods as JSON-RPC 2.0, and events; `?after=SEQ` resumes them"},
    {"GET", SESSION "/vnc", ROLES_WATCH, open_vnc, BODY_SOCKET, "The live view, as RFB"},
    {"GET", SESSION "/pty", ROLES_DRIVE, open_pty, BODY_SOCKET,
     "A terminal; `?cols=&rows=`. With `?process=`, that of a background command"},
    {"GET", SESSION "/cdp", ROLES_AUTOMATE, open_cdp, BODY_SOCKET, "The browser, over CDP"},
    {"GET", SESSION "/cdp/page/{target}", ROLES_AUTOMATE, open_cdp, BODY_SOCKET,
     "One tab, over CDP"},
    {"GET", SESSION "/cdp/json/version", ROLES_DRIVE, discovery_version, BODY_NONE,
     "CDP's discovery of the browser"},
    {"GET", SESSION "/cdp/json/list", ROLES_DRIVE, discovery_list, BODY_NONE,
     "CDP's discovery of tabs"},
    {"GET", SESSION "/cdp/json", ROLES_DRIVE, discovery_list, BODY_NONE, "The same"},
    {"GET", SESSION "/screenshot", ROLES_WATCH, get_screenshot, BODY_NONE,
     "The `screenshot` method's image itself, with `X-Deskbox-Seq`, and `X-Deskbox-Settled: false` "
     "if settling gave up"},
    {"GET", SESSION "/thumbnail", ROLES_WATCH, get_thumbnail, BODY_NONE,
     "A small JPEG, which is not recorded; `?max_edge=`"},
    {"GET", SESSION "/files", ROLES_DRIVE, get_file, BODY_NONE,
     "The file at `?path=`, or a folder's listing"},
    {"PUT", SESSION "/files", ROLES_DRIVE, put_file, BODY_STREAM,
     "Writes the body to `?path=`, all or nothing; `?mode=0755`"},
    {"DELETE", SESSION "/files", ROLES_DRIVE, delete_file, BODY_NONE,
     "Deletes `?path=`; `?recursive=true`"},
    {"GET", SESSION "/policy", ROLES_OPERATE, get_policy, BODY_NONE,
     "The policy that a session runs under"},
    {"PUT", SESSION "/policy", ROLE_ADMIN, put_policy, BODY_JSON,
     "Changes it, to a document or to `{\"policy\": NAME}`, and reads its secrets again"},
    {"POST", SESSION "/{method}", ROLES_WATCH, post_method, BODY_JSON, "Calls a method"},
    {0},
};
