#include "server/daemon/mcp/routes.h"

#include "common/text.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/mcp/elicitation.h"
#include "server/daemon/mcp/stateless.h"
#include "server/daemon/mcp/tool_call.h"
#include "server/daemon/sessions/sessions.h"
#include "server/protocol/fields.h"

/* The revisions that have sessions, the newest first. */
static const char *const VERSIONS[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

/* A POST, while its body is read. */
struct post {
    struct peers *peers;
    struct request *request;
    struct headers headers;
    struct buffer body;
};

static void refuse(struct request *request, enum rpc_fault fault, const struct error *err)
{
    respond_json(request, error_http_status(err->code), rpc_error(NULL, fault, err));
}

static bool is_supported(const char *version)
{
    for (size_t i = 0; i < ARRAY_SIZE(VERSIONS); i++)
        if (text_equal(version, VERSIONS[i]))
            return true;
    return false;
}

static struct peer *find_peer(const struct post *post, struct error *err)
{
    const struct headers *headers = &post->headers;
    if (*headers->version && !is_supported(headers->version))
        error_set(err, ERROR_BAD_REQUEST,
                  "MCP-Protocol-Version is %s; Deskbox speaks %s to %s with a session, and "
                  "" STATELESS_VERSION " without",
                  headers->version, VERSIONS[ARRAY_SIZE(VERSIONS) - 1], VERSIONS[0]);
    else if (!*headers->peer)
        error_set(err, ERROR_BAD_REQUEST,
                  "send initialize first, and then the Mcp-Session-Id header that it gives");
    else
        return peer_find(post->peers, post->request, headers->peer, err);
    return NULL;
}

static void initialize(const struct post *post, struct reply *reply, const json_t *params)
{
    const char *wanted = json_get_string(params, "protocolVersion", NULL);
    struct error err;
    struct peer *peer =
        peer_new(post->peers, post->request,
                 elicitation_is_offered(json_object_get(params, "capabilities")), &err);
    if (!peer) {
        /* With another status, clients try older transports and then report those failing. */
        reply_error(reply, 200, RPC_INVALID_PARAMS, &err);
        return;
    }
    respond_header(post->request, "Mcp-Session-Id", peer->id);
    json_t *result =
        json_pack("{ss so}", "protocolVersion", is_supported(wanted) ? wanted : VERSIONS[0],
                  "serverInfo", reply_server_info());
    json_object_update_new(result, reply_introduction());
    reply_result(reply, result);
}

static void answer(struct peer *peer, struct reply *reply, const char *method, json_t *params)
{
    struct offer offer = {&peer->token, peer->options};
    struct error err;
    if (text_equal(method, "tools/call")) {
        const struct tool *tool = tool_called(offer, params, &err);
        reply->opens_links = peer_opens_links(peer);
        if (tool)
            tool_call_start(peer, reply, tool, json_object_get(params, "arguments"));
        else
            reply_error(reply, 200, RPC_INVALID_PARAMS, &err);
    } else if (text_equal(method, "tools/list")) {
        reply_result(reply, json_pack("{so}", "tools", tools_list(offer)));
    } else if (text_equal(method, "ping")) {
        reply_result(reply, json_object());
    } else {
        reply_no_method(reply, method);
    }
}

static bool is_message(const json_t *message)
{
    const json_t *id = json_object_get(message, "id"), *method = json_object_get(message, "method");
    return text_equal(json_get_string(message, "jsonrpc", NULL), "2.0") &&
           (!id || json_is_string(id) || json_is_integer(id)) &&
           (method ? json_is_string(method)
                   : json_object_get(message, "result") || json_object_get(message, "error"));
}

static void take_request(const struct post *post, json_t *message)
{
    const char *method = json_get_string(message, "method", NULL);
    json_t *params = json_object_get(message, "params");
    struct reply *reply = reply_new(post->peers->sessions->loop, post->request, message);
    reply->takes_stream = post->headers.takes_stream;
    if (text_equal(method, "initialize")) {
        initialize(post, reply, params);
    } else if (stateless_claims(&post->headers, message)) {
        stateless_answer(post->peers, reply, &post->headers, message);
    } else {
        struct error err;
        struct peer *peer = find_peer(post, &err);
        if (peer)
            answer(peer, reply, method, params);
        else
            reply_error(reply, error_http_status(err.code), RPC_INVALID_REQUEST, &err);
    }
}

/* Also takes a client's answer to an elicitation. */
static void take_notification(const struct post *post, const json_t *message)
{
    const json_t *cancelled = json_object_get(json_object_get(message, "params"), "requestId");
    if (!stateless_claims(&post->headers, message)) {
        struct error err;
        struct peer *peer = find_peer(post, &err);
        if (!peer) {
            refuse(post->request, RPC_INVALID_REQUEST, &err);
            return;
        }
        if (cancelled &&
            text_equal(json_get_string(message, "method", NULL), "notifications/cancelled"))
            tool_calls_cancel(peer, cancelled);
    }
    respond_start(post->request, 202, "application/json", 0);
    respond_finish(post->request, true);
}

static void post_free(struct post *post)
{
    buffer_free(&post->body);
    free(post);
}

static void on_body(void *owner, const void *data, size_t size)
{
    struct post *post = owner;
    if (size) {
        buffer_append(&post->body, data, size);
        return;
    }
    struct error err;
    json_auto_t *message = fields_parse(buffer_text(&post->body), post->body.length, &err);
    if (!message)
        refuse(post->request, RPC_PARSE_ERROR, &err);
    else if (!is_message(message))
        refuse(post->request, RPC_INVALID_REQUEST,
               ERROR(ERROR_BAD_REQUEST, "send one JSON-RPC 2.0 message, and no batch"));
    else if (json_object_get(message, "id") && json_object_get(message, "method"))
        take_request(post, message);
    else
        take_notification(post, message);
    post_free(post);
}

static void on_leave(void *owner)
{
    struct post *post = owner;
    respond_error(post->request, ERROR(ERROR_CANCELLED, "the client left"));
    post_free(post);
}

static void post_message(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_body = on_body, .on_leave = on_leave};
    struct error err;
    if (!request_limit_body(request, (uint64_t)request_limits(request)->call_bytes, "call_bytes",
                            &err)) {
        refuse(request, RPC_INVALID_REQUEST, &err);
        return;
    }
    struct post *post = NEW(struct post);
    *post = (struct post){owner, request, headers_read(request)};
    request_watch(request, &OPS, post);
}

/* The peer of a GET or a DELETE, or NULL once that has been answered with the reason. `deskbox mcp`
 * also sends these for the handles that it has carried, while their sessions last. */
static struct peer *named_peer(struct peers *peers, struct request *request)
{
    struct post post = {peers, request, headers_read(request)};
    struct error err;
    struct peer *peer = *post.headers.handle
                            ? stateless_find_peer(peers, request, post.headers.handle, &err)
                            : find_peer(&post, &err);
    if (peer && peer->is_handle && !peer_own_session(peer)) {
        error_set(&err, ERROR_NOT_FOUND, "that desktop has ended");
        peer = NULL;
    }
    if (!peer)
        refuse(request, RPC_INVALID_REQUEST, &err);
    return peer;
}

static void open_stream(void *owner, struct request *request)
{
    struct peer *peer = named_peer(owner, request);
    if (peer)
        peer_listen(peer, request);
}

static void leave(void *owner, struct request *request)
{
    struct peer *peer = named_peer(owner, request);
    if (peer)
        peer_leave(peer, route_waiter(request, 200));
}

const char *mcp_known_profile(struct peers *peers, struct request *request)
{
    struct headers headers = headers_read(request);
    const struct peer *peer =
        peer_known(peers, request, *headers.handle ? headers.handle : headers.peer);
    if (!peer || !text_equal(peer->token.project, request_project(request)))
        return NULL;
    return json_get_string(peer->options, "profile", NULL);
}

const struct route mcp_routes[] = {
    {"POST", "/mcp", ROLES_WATCH, post_message, BODY_STREAM,
     "A message of the Model Context Protocol"},
    {"GET", "/mcp", ROLES_WATCH, open_stream, BODY_NONE,
     "An event stream that shows that an MCP client is still there"},
    {"DELETE", "/mcp", ROLES_WATCH, leave, BODY_NONE,
     "An MCP client leaves, which ends the session that it opened"},
    {0},
};
