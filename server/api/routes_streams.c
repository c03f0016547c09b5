/* The routes that a session's worker answers: methods, files and WebSockets. */
#include "server/api/routes.h"

#include "common/limits.h"
#include "server/api/discovery.h"
#include "server/api/feed.h"
#include "server/api/relay.h"
#include "server/worker/methods.h"

static void post_method(struct server *server, struct request *request)
{
    struct session *session = relay_session(server, request);
    const char *name = request_part(request, "method");
    struct error err;
    if (session && !method_find_public(name, &err))
        respond_error(request, &err);
    else if (session)
        relay_call(session, request, name, json_incref(request_body(request)), false);
}

static void get_screenshot(struct server *server, struct request *request)
{
    relay_query(server, request, "screenshot", NULL, true);
}

static void get_thumbnail(struct server *server, struct request *request)
{
    relay_query(server, request, "thumbnail", NULL, true);
}

static void get_file(struct server *server, struct request *request)
{
    relay_query(server, request, "file_get", NULL, true);
}

static void put_file(struct server *server, struct request *request)
{
    relay_query(server, request, "file_put",
                json_pack("{sI}", "size", (json_int_t)request_length(request)), true);
}

static void delete_file(struct server *server, struct request *request)
{
    relay_query(server, request, "file_delete", NULL, false);
}

static void open_socket(struct server *server, struct request *request, const char *op,
                        enum relay_framing framing, struct message_limit limit)
{
    static const struct field QUERY[] = {
        {"after", FIELD_INTEGER}, {"cols", FIELD_INTEGER}, {"rows", FIELD_INTEGER}, {0}};
    struct session *session = relay_session(server, request);
    if (session)
        relay_socket(session, request,
                     json_pack("{ss so ss*}", "op", op, "params",
                               route_query_params(request, QUERY), "target",
                               request_part(request, "target")),
                     framing, limit);
}

static void open_control(struct server *server, struct request *request)
{
    struct message_limit limit = {(size_t)request_limits(request)->call_bytes, "call_bytes"};
    open_socket(server, request, "control", RELAY_TEXT, limit);
}

static void open_vnc(struct server *server, struct request *request)
{
    open_socket(server, request, "vnc", RELAY_BYTES, (struct message_limit){2 * LIMIT_CLIPBOARD});
}

static void open_cdp(struct server *server, struct request *request)
{
    /* The worker holds it to the session's own, which may be lower. */
    struct message_limit limit = {LIMIT_CDP_MESSAGE, "cdp_message_bytes"};
    open_socket(server, request, "cdp", RELAY_TEXT, limit);
}

static void open_pty(struct server *server, struct request *request)
{
    open_socket(server, request, "pty", RELAY_TERMINAL, (struct message_limit){MIB - 1});
}

static void open_events(struct server *server, struct request *request)
{
    feed_subscribe(server->feed, request);
}

#define SESSION "/v1/sessions/{id}"

const struct route stream_routes[] = {
    {"GET", "/v1/events", ROLES_WATCH, open_events, BODY_SOCKET,
     "Every event of the sessions that the token may see"},
    {"GET", SESSION "/control", ROLES_WATCH, open_control, BODY_SOCKET,
     "Methods as JSON-RPC 2.0, and events; `?after=SEQ` resumes them"},
    {"GET", SESSION "/vnc", ROLES_WATCH, open_vnc, BODY_SOCKET, "The live view, as RFB"},
    {"GET", SESSION "/pty", ROLES_DRIVE, open_pty, BODY_SOCKET, "A terminal; `?cols=&rows=`"},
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
    {"POST", SESSION "/{method}", ROLES_WATCH, post_method, BODY_JSON, "Calls a method"},
    {0},
};
