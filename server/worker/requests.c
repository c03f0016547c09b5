#include "server/worker/requests.h"

#include "server/protocol/jobs.h"
#include "server/protocol/methods.h"
#include "server/worker/calls.h"

struct http_call {
    struct worker *worker;
    struct waiter waiter;
    struct raw_io raw_io;
};

static void http_call_free(struct http_call *http)
{
    buffer_free(&http->raw_io.input);
    free(http);
}

static void on_call_outcome(void *owner, json_t *outcome)
{
    struct http_call *http = owner;
    struct stream *stream = http->raw_io.stream;
    struct error err;
    bool failed = outcome_failed(outcome, &err);
    if (!http->raw_io.answered) {
        AUTO_BUFFER struct buffer body = {0};
        json_write(&body, failed ? outcome : json_object_get(outcome, "result"));
        buffer_put_u8(&body, '\n');
        stream_send_json(stream, json_pack("{si ss sI}", "status",
                                           failed ? error_http_status(err.code) : 200, "type",
                                           "application/json", "size", (json_int_t)body.length));
        stream_write(stream, body.data, body.length);
    }
    if (failed && http->raw_io.answered)
        stream_fail(stream, &err);
    else
        stream_close(stream, NULL);
    http_call_free(http);
}

static void on_ask_outcome(void *owner, json_t *outcome)
{
    struct http_call *http = owner;
    struct error err;
    if (outcome_failed(outcome, &err))
        stream_fail(http->raw_io.stream, &err);
    else
        stream_close(http->raw_io.stream, json_incref(json_object_get(outcome, "result")));
    http_call_free(http);
}

static void on_flow(void *owner)
{
    struct http_call *http = owner;
    struct call *call = calls_awaited(http->worker->calls, &http->waiter);
    if (call && call->on_flow)
        call->on_flow(call);
}

static void on_body(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct http_call *http = owner;
    buffer_append(&http->raw_io.input, data, size);
    on_flow(http);
}

static void on_body_end(void *owner)
{
    struct http_call *http = owner;
    http->raw_io.input_ended = true;
    on_flow(http);
}

static void on_client_left(void *owner, json_t *result, const struct error *err)
{
    struct http_call *http = owner;
    struct call *call = calls_awaited(http->worker->calls, &http->waiter);
    if (call && json_get_boolean(result, "cancel", false)) {
        waiter_leave(&http->waiter);
        call_fail(call, ERROR(ERROR_CANCELLED, "its client cancelled it"));
    } else {
        calls_leave(http->worker->calls, &http->waiter);
    }
    http_call_free(http);
}

static void submit(struct worker *worker, struct stream *stream, json_t *head,
                   void (*on_outcome)(void *owner, json_t *outcome))
{
    static const struct stream_ops OPS = {
        .on_data = on_body, .on_end = on_body_end, .on_drain = on_flow, .on_close = on_client_left};
    const struct method *method = method_find(json_get_string(head, "method", NULL));
    if (!method) {
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "the session is older than that method"));
        return;
    }
    struct http_call *http = NEW(struct http_call);
    *http = (struct http_call){worker, {on_outcome, http}, {stream}};
    stream_accept(stream, &OPS, http);
    stream_pause(stream); /* until a method wants the body */

    bool raw = json_get_boolean(head, "raw", false);
    struct call_source source = {
        .actor = json_object_get(head, "actor"),
        .key = raw ? NULL : json_get_string(head, "key", NULL),
        .raw_io = raw ? &http->raw_io : NULL,
    };
    calls_submit(worker, method, json_object_get(head, "params"), &source, &http->waiter);
}

void requests_accept_call(struct worker *worker, struct stream *stream, json_t *head)
{
    submit(worker, stream, head, on_call_outcome);
}

void requests_accept_ask(struct worker *worker, struct stream *stream, json_t *head)
{
    submit(worker, stream, head, on_ask_outcome);
}
