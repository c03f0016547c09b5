#include "server/mcp/errand.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/mcp/content.h"
#include "server/mcp/rpc.h"
#include "server/mcp/tools.h"
#include "server/session/session.h"

/* An answer is parsed on the server's one loop. */
#define ANSWER_LIMIT (16 * MIB)

struct errand {
    struct peer *peer;
    struct request *request;
    bool streaming;
    const struct tool *tool;
    json_t *id, *params, *progress_token;
    int beats;
    struct timer beat;

    struct stream *stream;
    bool had_head; /* the worker's first message, which says nothing that the body does not */
    struct buffer body;
    TAILQ_ENTRY(errand) in_peer;
};

/* Steals `answer`. NULL is for a cancelled call, which the protocol leaves unanswered. */
static void errand_end(struct errand *errand, json_t *answer)
{
    stream_fail(errand->stream, ERROR(ERROR_CANCELLED, "the request is over"));
    if (!errand->streaming && answer) {
        respond_json(errand->request, 200, answer);
    } else {
        if (!errand->streaming)
            respond_start(errand->request, 202, "application/json", 0);
        if (answer)
            rpc_stream_send(errand->request, answer);
        respond_finish(errand->request, true);
    }
    TAILQ_REMOVE(&errand->peer->errands, errand, in_peer);
    timer_free(&errand->beat);
    buffer_free(&errand->body);
    json_decref(errand->id);
    json_decref(errand->params);
    json_decref(errand->progress_token);
    free(errand);
}

/* What the model is told once, with its first result. */
static char *take_news(struct peer *peer)
{
    if (peer->told || !peer->session)
        return NULL;
    peer->told = true;
    AUTO_FREE char *link = peer_link(peer);
    return xasprintf("%s the desktop %s. Tell the user that they can watch it at %s",
                     peer->owns ? "Opened" : "Using", peer->session, link);
}

/* Steals `body`. */
static void errand_finish(struct errand *errand, json_t *body)
{
    AUTO_FREE char *news = take_news(errand->peer);
    json_t *answer = rpc_result(errand->id, content_of(body, news));
    json_decref(body);
    errand_end(errand, answer);
}

static void errand_lose(struct errand *errand, const struct error *why)
{
    json_t *body = outcome_of_error(why);
    json_object_set_new(json_object_get(body, "error"), "performed", json_string("unknown"));
    errand_finish(errand, body);
}

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct errand *errand = owner;
    if (!errand->had_head)
        errand->had_head = last;
    else if (!buffer_append_within(&errand->body, data, size, ANSWER_LIMIT))
        errand_lose(errand,
                    ERROR(ERROR_TOO_LARGE, "the result is over 16 MiB; for smaller screenshots, "
                                           "connect with the option format=jpeg"));
}

static void on_worker_close(void *owner, json_t *result, const struct error *why)
{
    struct errand *errand = owner;
    struct error err;
    errand->stream = NULL;
    json_t *body = why ? NULL : json_parse(buffer_text(&errand->body), errand->body.length, &err);
    if (body)
        errand_finish(errand, body);
    else
        errand_lose(errand, ERROR(ERROR_GUEST_FAILED, "the session's worker failed: %s",
                                  why ? why->message : err.message));
}

static json_t *describe(const struct peer *peer, const struct session *session)
{
    static const char *const SHOWN[] = {"id",     "state",      "width",   "height",    "page",
                                        "policy", "controller", "waiting", "expires_at"};
    AUTO_FREE char *link = peer_link(peer);
    json_t *facts = json_pack("{ss}", "view_url", link);
    for (size_t i = 0; i < ARRAY_SIZE(SHOWN); i++)
        json_object_set_new(facts, SHOWN[i],
                            json_deep_copy(json_object_get(session->record, SHOWN[i])));
    return facts;
}

static void errand_run(struct errand *errand)
{
    static const struct stream_ops OPS = {.on_data = on_worker_data, .on_close = on_worker_close};
    struct error err;
    struct session *session = peer_session(errand->peer, &err);
    if (!session) {
        errand_finish(errand, outcome_of_error(&err));
    } else if (text_equal(errand->tool->name, TOOL_SESSION)) {
        errand_finish(errand, describe(errand->peer, session));
    } else {
        errand->stream = stream_open(session->link,
                                     json_pack("{ss so ss sO}", "op", "call", "actor",
                                               token_actor(&errand->peer->token), "method",
                                               errand->tool->name, "params", errand->params),
                                     &OPS, errand);
        stream_widen(errand->stream, MIB);
    }
}

void errands_proceed(struct peer *peer, const struct error *failure)
{
    struct errand *errand;
    TAILQ_FOREACH_SAFE(errand, &peer->errands, in_peer) {
        if (errand->stream)
            continue;
        if (failure)
            errand_finish(errand, outcome_of_error(failure));
        else
            errand_run(errand);
    }
}

void errands_cancel(struct peer *peer, const json_t *id)
{
    struct errand *errand;
    TAILQ_FOREACH_SAFE(errand, &peer->errands, in_peer) {
        if (id && !json_equal(errand->id, id))
            continue;
        stream_close(STEAL(errand->stream), json_pack("{sb}", "cancel", true));
        errand_end(errand, NULL);
    }
}

static void on_beat(void *owner)
{
    struct errand *errand = owner;
    timer_start(&errand->beat, RPC_BEAT_MS);
    if (errand->progress_token)
        rpc_stream_send(errand->request,
                        json_pack("{ss ss s{sO si}}", "jsonrpc", "2.0", "method",
                                  "notifications/progress", "params", "progressToken",
                                  errand->progress_token, "progress", errand->beats++));
    else
        rpc_stream_beat(errand->request);
}

static void on_client_leave(void *owner)
{
    errand_end(owner, NULL);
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
    const struct errand *errand;
    TAILQ_FOREACH(errand, &peer->errands, in_peer)
        count++;
    size_t most = (size_t)peer->server->config->limits.calls_in_flight;
    return count < most ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%zu calls are in flight; wait for one to finish (limit calls_in_flight)",
                     most);
}

void errand_start(struct peer *peer, struct request *request, json_t *message, bool streaming)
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
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){
        .peer = peer,
        .request = request,
        .streaming = streaming,
        .tool = tool,
        .id = json_incref(id),
        .params = tool_params(tool, json_object_get(params, "arguments"), peer->options),
        .progress_token = json_incref(json_object_get(meta, "progressToken")),
    };
    TAILQ_INSERT_TAIL(&peer->errands, errand, in_peer);
    timer_init(&errand->beat, peer->server->loop, on_beat, errand);
    request_watch(request, &OPS, errand);
    if (streaming) {
        rpc_stream_start(request);
        timer_start(&errand->beat, RPC_FIRST_BEAT_MS);
    }
    if (peer->session && !peer_is_opening(peer))
        errand_run(errand);
    else if (!peer_open_session(peer, &err))
        errand_finish(errand, outcome_of_error(&err));
}
