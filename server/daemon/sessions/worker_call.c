#include "server/daemon/sessions/worker_call.h"

#include "common/limits.h"
#include "common/text.h"

/* Limits a worker's answer, because parsing it blocks the daemon's only loop. */
#define ANSWER_LIMIT (16 * MIB)

void worker_call_leave(struct worker_call *call)
{
    stream_fail(STEAL(call->stream), ERROR(ERROR_CANCELLED, "the request is over"));
    buffer_free(&call->body);
}

void worker_call_cancel(struct worker_call *call)
{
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
    if (body)
        worker_call_end(call, body);
    else
        worker_call_fail(call, ERROR(ERROR_GUEST_FAILED, "the session's worker failed: %s",
                                     why ? why->message : err.message));
}

void worker_call_start(struct worker_call *call, struct session *session, const struct token *token,
                       const char *base_url, const char *method, json_t *params)
{
    static const struct stream_ops OPS = {
        .on_data = on_data, .on_drain = on_drain, .on_close = on_close};
    call->had_head = call->in_pieces = false;
    call->stream = session_open_stream(session, token, base_url,
                                       json_pack("{ss ss so sb}", "op", "call", "method", method,
                                                 "params", params, "raw", call->on_data != NULL),
                                       &OPS, call);
    stream_widen(call->stream, MIB);
}
