#include "server/daemon/sessions/worker_call.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/sessions/sessions.h"

/* Limits a worker's answer, because parsing it blocks the daemon's only loop. */
#define ANSWER_LIMIT (16 * MIB)
#define RETRY_FIRST_MS 10
#define RETRY_LONGEST_MS 500
#define RETRY_TOTAL_MS 60000
/* More than a stream carries before the worker reads it, which it does once the call has room. */
#define RETRY_DATA_MAX MIB

/* What it takes to make a call again. */
struct retry {
    struct sessions *sessions;
    struct token token;
    char *session, *base_url;
    json_t *head;
    struct buffer data;
    bool data_ended;
    uint64_t waited_ms;
    struct timer timer;
};

static void retry_free(struct retry *retry)
{
    if (!retry)
        return;
    timer_free(&retry->timer);
    buffer_free(&retry->data);
    json_decref(retry->head);
    free(retry->session);
    free(retry->base_url);
    free(retry);
}

static bool retry_later(struct retry *retry, const json_t *answer)
{
    struct error err;
    if (!retry || retry->waited_ms > RETRY_TOTAL_MS || !outcome_failed(answer, &err) ||
        err.code != ERROR_RATE_LIMITED || !text_ends_with(err.message, "(limit calls_in_flight)"))
        return false;
    uint64_t ms = MIN(RETRY_FIRST_MS + retry->waited_ms / 2, RETRY_LONGEST_MS);
    retry->waited_ms += ms;
    timer_start(&retry->timer, ms);
    return true;
}

void worker_call_leave(struct worker_call *call)
{
    retry_free(STEAL(call->retry));
    stream_fail(STEAL(call->stream), ERROR(ERROR_CANCELLED, "the request is over"));
    buffer_free(&call->body);
}

void worker_call_cancel(struct worker_call *call)
{
    retry_free(STEAL(call->retry));
    stream_close(STEAL(call->stream), json_pack("{sb}", "cancel", true));
    buffer_free(&call->body);
}

static void worker_call_end(struct worker_call *call, json_t *body)
{
    worker_call_leave(call);
    call->on_answer(call->owner, body);
}

static void worker_call_fail(struct worker_call *call, const struct error *why)
{
    json_t *body = outcome_of_error(why);
    json_object_set_new(json_object_get(body, "error"), "performed", json_string("unknown"));
    worker_call_end(call, body);
}

/* The worker's first message is {status, type, size?}. */
static void read_head(struct worker_call *call)
{
    struct error err;
    json_auto_t *head = json_parse(buffer_text(&call->body), call->body.length, &err);
    buffer_clear(&call->body);
    call->had_head = true;
    call->size = json_get_integer(head, "size", -1);
    call->in_pieces = call->on_data && json_get_integer(head, "status", 200) == 200 &&
                      !text_equal(json_get_string(head, "type", NULL), "application/json");
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct worker_call *call = owner;
    if (call->in_pieces)
        call->on_data(call->owner, data, size);
    else if (!buffer_append_within(&call->body, data, size, ANSWER_LIMIT))
        worker_call_fail(call, ERROR(ERROR_TOO_LARGE, "the result is over 16 MiB"));
    else if (last && !call->had_head)
        read_head(call);
}

static void on_drain(void *owner)
{
    struct worker_call *call = owner;
    if (call->on_drain)
        call->on_drain(call->owner);
}

static void on_close(void *owner, json_t *result, const struct error *why)
{
    struct worker_call *call = owner;
    struct error err;
    call->stream = NULL;
    if (call->in_pieces) {
        worker_call_end(call, why ? outcome_of_error(why) : json_object());
        return;
    }
    json_t *body = why ? NULL : json_parse(buffer_text(&call->body), call->body.length, &err);
    if (retry_later(call->retry, body))
        json_decref(body);
    else if (body)
        worker_call_end(call, body);
    else
        worker_call_fail(call, ERROR(ERROR_GUEST_FAILED, "the session's worker failed: %s",
                                     why ? why->message : err.message));
}

/* Steals `head`. */
static void open_stream(struct worker_call *call, struct session *session,
                        const struct token *token, const char *base_url, json_t *head)
{
    static const struct stream_ops OPS = {
        .on_data = on_data, .on_drain = on_drain, .on_close = on_close};
    call->had_head = call->in_pieces = false;
    buffer_clear(&call->body);
    call->stream = session_open_stream(session, token, base_url, head, &OPS, call);
    stream_widen(call->stream, MIB);
}

static void on_retry(void *owner)
{
    struct worker_call *call = owner;
    struct retry *retry = call->retry;
    struct error err;
    struct session *session =
        sessions_running(retry->sessions, &retry->token, retry->session, &err);
    if (!session) {
        worker_call_end(call, outcome_of_error(&err));
        return;
    }
    open_stream(call, session, &retry->token, retry->base_url, json_copy(retry->head));
    if (retry->data.length > 0)
        stream_write(call->stream, retry->data.data, retry->data.length);
    if (retry->data_ended)
        stream_end(call->stream);
    else if (!stream_congested(call->stream))
        on_drain(call);
}

void worker_call_start(struct worker_call *call, struct session *session, const struct token *token,
                       const char *base_url, const char *method, json_t *params)
{
    json_t *head = json_pack("{ss ss so sb}", "op", "call", "method", method, "params", params,
                             "raw", call->on_data != NULL);
    if (call->waits_for_room) {
        call->retry = NEW(struct retry);
        *call->retry = (struct retry){session->sessions, *token, xstrdup(session->record.id),
                                      xstrdup(base_url), json_copy(head)};
        timer_init(&call->retry->timer, session->sessions->loop, on_retry, call);
    }
    open_stream(call, session, token, base_url, head);
}

bool worker_call_is_under_way(const struct worker_call *call)
{
    return call->stream || call->retry;
}

void worker_call_write(struct worker_call *call, const void *data, size_t size)
{
    if (call->retry && !buffer_append_within(&call->retry->data, data, size, RETRY_DATA_MAX))
        retry_free(STEAL(call->retry));
    stream_write(call->stream, data, size);
}

void worker_call_end_data(struct worker_call *call)
{
    if (call->retry)
        call->retry->data_ended = true;
    stream_end(call->stream);
}

bool worker_call_congested(const struct worker_call *call)
{
    return call->stream ? stream_congested(call->stream) : call->retry != NULL;
}
