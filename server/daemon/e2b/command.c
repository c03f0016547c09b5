#include "server/daemon/e2b/command.h"

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct command_call *call = owner;
    if (size < 2)
        return;
    if (data[0] == TERMINAL_OUTPUT || data[0] == TERMINAL_ERRORS) {
        call->ops->on_output(call->owner, data[0], data + 1, size - 1);
    } else if (data[0] == TERMINAL_STATUS && call->ops->on_start) {
        struct error err;
        json_auto_t *status = json_parse(data + 1, size - 1, &err);
        call->ops->on_start(call->owner, status);
    }
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct command_call *call = owner;
    call->stream = NULL;
    call->ops->on_end(call->owner, result, err);
}

void command_call_start(struct command_call *call, struct session *session,
                        const struct request *request, const char *method, json_t *params)
{
    static const struct stream_ops OPS = {
        .on_message = on_message, .message_limit = 1 + COMMAND_PIECE_MAX, .on_close = on_close};
    call->stream = session_open_stream(
        session, request_token(request), request_base_url(request),
        json_pack("{ss ss so sb}", "op", "ask", "method", method, "params", params, "raw", true),
        &OPS, call);
}

void command_call_pause(struct command_call *call, bool paused)
{
    if (call->stream)
        (paused ? stream_pause : stream_resume)(call->stream);
}

void command_call_stop(struct command_call *call)
{
    stream_fail(STEAL(call->stream), ERROR(ERROR_CANCELLED, "the request is over"));
}
