#include "server/daemon/mcp/tool_call.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/mcp/content.h"
#include "server/daemon/mcp/rpc.h"
#include "server/daemon/mcp/tools.h"
#include "server/daemon/sessions/session.h"
#include "server/daemon/sessions/sessions.h"
#include "server/protocol/mapping.h"
#include "server/protocol/session_record.h"
#include "server/protocol/visibility.h"

/* Limits a worker's answer, because parsing it blocks the daemon's only loop. */
#define ANSWER_LIMIT (16 * MIB)

struct tool_call {
    struct peer *peer;
    struct request *request;
    bool streaming;
    const struct tool *tool;
    json_t *id, *params, *progress_token;
    int progress_count;
    struct timer keepalive;

    struct stream *stream;
    bool had_head; /* the worker's first message, which says nothing that the body does not */
    struct buffer body;
    TAILQ_ENTRY(tool_call) in_peer;
};

/* Steals `answer`. NULL is for a cancelled call, which the protocol leaves unanswered. */
static void tool_call_end(struct tool_call *call, json_t *answer)
{
    stream_fail(call->stream, ERROR(ERROR_CANCELLED, "the request is over"));
    if (!call->streaming && answer) {
        respond_json(call->request, 200, answer);
    } else {
        if (!call->streaming)
            respond_start(call->request, 202, "application/json", 0);
        if (answer)
            rpc_stream_send(call->request, answer);
        respond_finish(call->request, true);
    }
    TAILQ_REMOVE(&call->peer->calls, call, in_peer);
    timer_free(&call->keepalive);
    buffer_free(&call->body);
    json_decref(call->id);
    json_decref(call->params);
    json_decref(call->progress_token);
    free(call);
}

/* What the model is told once, with its first result. */
static char *take_preface(struct peer *peer)
{
    if (peer->link_sent || !peer->session)
        return NULL;
    peer->link_sent = true;
    AUTO_FREE char *link = peer_link(peer);
    return xasprintf("%s the desktop %s. Tell the user that they can watch it at %s",
                     peer->owns ? "Opened" : "Using", peer->session, link);
}

/* Steals `body`. */
static void tool_call_finish(struct tool_call *call, json_t *body)
{
    AUTO_FREE char *preface = take_preface(call->peer);
    json_t *answer = rpc_result(call->id, content_of(body, preface));
    json_decref(body);
    tool_call_end(call, answer);
}

static void tool_call_fail_unknown(struct tool_call *call, const struct error *why)
{
    json_t *body = outcome_of_error(why);
    json_object_set_new(json_object_get(body, "error"), "performed", json_string("unknown"));
    tool_call_finish(call, body);
}

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct tool_call *call = owner;
    if (!call->had_head)
        call->had_head = last;
    else if (!buffer_append_within(&call->body, data, size, ANSWER_LIMIT))
        tool_call_fail_unknown(call, ERROR(ERROR_TOO_LARGE, "the result is over 16 MiB"));
}

static void on_worker_close(void *owner, json_t *result, const struct error *why)
{
    struct tool_call *call = owner;
    struct error err;
    call->stream = NULL;
    json_t *body = why ? NULL : json_parse(buffer_text(&call->body), call->body.length, &err);
    if (body)
        tool_call_finish(call, body);
    else
        tool_call_fail_unknown(call, ERROR(ERROR_GUEST_FAILED, "the session's worker failed: %s",
                                           why ? why->message : err.message));
}

static json_t *describe(const struct peer *peer, const struct session *session)
{
    static const char *const SHOWN[] = {"id",         "state",    "width",      "height",
                                        "page",       "policy",   "controller", "waiting",
                                        "expires_at", "expiring", "secrets"};
    json_auto_t *whole = session_record_write(&session->record, MEMBERS_ALL);
    json_auto_t *record = visibility_of_session(peer->token.role, whole);
    AUTO_FREE char *link = peer_link(peer);
    json_t *facts = json_pack("{ss}", "view_url", link);
    for (size_t i = 0; i < ARRAY_SIZE(SHOWN); i++)
        json_object_set_new(facts, SHOWN[i], json_deep_copy(json_object_get(record, SHOWN[i])));
    return facts;
}

static void tool_call_run(struct tool_call *call)
{
    static const struct stream_ops OPS = {.on_data = on_worker_data, .on_close = on_worker_close};
    struct error err;
    struct session *session = peer_session(call->peer, &err);
    if (!session) {
        tool_call_finish(call, outcome_of_error(&err));
    } else if (text_equal(call->tool->name, TOOL_SESSION)) {
        tool_call_finish(call, describe(call->peer, session));
    } else {
        call->stream = session_open_stream(session, &call->peer->token, call->peer->base_url,
                                           json_pack("{ss ss sO}", "op", "call", "method",
                                                     call->tool->name, "params", call->params),
                                           &OPS, call);
        stream_widen(call->stream, MIB);
    }
}

void tool_calls_proceed(struct peer *peer, const struct error *failure)
{
    struct tool_call *call;
    TAILQ_FOREACH_SAFE(call, &peer->calls, in_peer) {
        if (call->stream)
            continue;
        if (failure)
            tool_call_finish(call, outcome_of_error(failure));
        else
            tool_call_run(call);
    }
}

void tool_calls_cancel(struct peer *peer, const json_t *id)
{
    struct tool_call *call;
    TAILQ_FOREACH_SAFE(call, &peer->calls, in_peer) {
        if (id && !json_equal(call->id, id))
            continue;
        stream_close(STEAL(call->stream), json_pack("{sb}", "cancel", true));
        tool_call_end(call, NULL);
    }
}

static void on_keepalive(void *owner)
{
    struct tool_call *call = owner;
    timer_start(&call->keepalive, RPC_KEEPALIVE_MS);
    if (call->progress_token)
        rpc_stream_send(call->request,
                        json_pack("{ss ss s{sO si}}", "jsonrpc", "2.0", "method",
                                  "notifications/progress", "params", "progressToken",
                                  call->progress_token, "progress", call->progress_count++));
    else
        rpc_stream_keepalive(call->request);
}

static void on_client_leave(void *owner)
{
    tool_call_end(owner, NULL);
}

static bool check_call(const struct peer *peer, const struct tool *tool, const json_t *params,
                       struct error *err)
{
    const json_t *arguments = json_object_get(params, "arguments");
    if (!tool)
        return error_set(err, ERROR_NOT_FOUND,
                         "this token has no tool \"%.60s\"; tools/list names those that it has",
                         json_get_string(params, "name", ""));
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        return error_set(err, ERROR_BAD_REQUEST, "arguments must be an object");
    size_t count = 0;
    const struct tool_call *call;
    TAILQ_FOREACH(call, &peer->calls, in_peer)
        count++;
    size_t most = (size_t)peer->peers->sessions->config->limits.calls_in_flight;
    return count < most ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%zu calls are in flight; wait for one to finish (limit calls_in_flight)",
                     most);
}

void tool_call_start(struct peer *peer, struct request *request, json_t *message, bool streaming)
{
    static const struct request_ops OPS = {.on_leave = on_client_leave};
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const struct tool *tool =
        tool_find(json_get_string(params, "name", NULL), &peer->token, peer->options);
    struct error err;
    if (!check_call(peer, tool, params, &err)) {
        respond_json(request, 200, rpc_error(id, RPC_INVALID_PARAMS, &err));
        return;
    }
    json_t *meta = json_object_get(params, "_meta");
    struct tool_call *call = NEW(struct tool_call);
    *call = (struct tool_call){
        .peer = peer,
        .request = request,
        .streaming = streaming,
        .tool = tool,
        .id = json_incref(id),
        .params = tool_params(tool, json_object_get(params, "arguments"), peer->options),
        .progress_token = json_incref(json_object_get(meta, "progressToken")),
    };
    TAILQ_INSERT_TAIL(&peer->calls, call, in_peer);
    timer_init(&call->keepalive, peer->peers->sessions->loop, on_keepalive, call);
    request_watch(request, &OPS, call);
    if (streaming) {
        rpc_stream_start(request);
        timer_start(&call->keepalive, RPC_FIRST_KEEPALIVE_MS);
    }
    if (peer->session && !peer_is_opening(peer))
        tool_call_run(call);
    else if (!peer_open_session(peer, &err))
        tool_call_finish(call, outcome_of_error(&err));
}
