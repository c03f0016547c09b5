#include "server/daemon/e2b/process_input.h"

#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/process_messages.h"
#include "server/daemon/e2b/proto.h"
#include "server/daemon/e2b/rpc.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/sessions/worker_call.h"

struct input {
    struct e2b *e2b;
    struct request *request;
    struct worker_call call;
    struct rpc *rpc;   /* of a stream */
    json_t *selection; /* its `start` */
};

static void input_free(struct input *input)
{
    worker_call_cancel(&input->call);
    json_decref(input->selection);
    free(input);
}

static void input_end(struct input *input, const struct error *err)
{
    if (input->rpc) {
        if (!err)
            rpc_send(input->rpc, json_object());
        rpc_end(input->rpc, err);
    } else {
        request_watch(input->request, NULL, NULL);
        if (err)
            respond_error(input->request, err);
        else
            e2b_respond(input->request, 200, json_object());
    }
    input_free(input);
}

static void on_answer(void *owner, json_t *body)
{
    struct input *input = owner;
    json_auto_t *answer = body;
    struct error err;
    if (outcome_failed(answer, &err))
        input_end(input, &err);
    else if (input->rpc)
        rpc_pause(input->rpc, false);
    else
        input_end(input, NULL);
}

static struct input *input_new(struct e2b *e2b, struct request *request)
{
    struct input *input = NEW(struct input);
    *input = (struct input){e2b, request, {on_answer, input}};
    return input;
}

/* Steals `params`. Without them, `err` says why. */
static void input_call(struct input *input, json_t *params, struct error *err)
{
    const struct token *token = request_token(input->request);
    struct session *session = params ? e2b_running(input->e2b, token, err) : NULL;
    if (!session) {
        json_decref(params);
        input_end(input, err);
        return;
    }
    if (input->rpc)
        rpc_pause(input->rpc, true);
    worker_call_start(&input->call, session, token, request_base_url(input->request), "process",
                      params);
}

static void on_leave(void *owner)
{
    input_end(owner, ERROR(ERROR_CANCELLED, "the client left"));
}

void process_send_input(void *e2b, struct request *request)
{
    static const struct request_ops OPS = {.on_leave = on_leave};
    struct input *input = input_new(e2b, request);
    const json_t *message = request_body(request);
    struct error err;
    request_watch(request, &OPS, input);
    input_call(input, process_input_params(message, message, &err), &err);
}

static void on_message(void *owner, json_t *message)
{
    struct input *input = owner;
    json_t *start = NULL, *data = NULL;
    struct error err;
    if (!message) {
        input_end(input, NULL);
    } else if (!proto_message(message, "start", &start, &err) ||
               !proto_message(message, "data", &data, &err)) {
        input_end(input, &err);
    } else if (start && !data) {
        json_replace(&input->selection, json_incref(start));
        input_call(input, process_params(start, "status", &err), &err);
    } else if (data && !start && input->selection) {
        input_call(input, process_input_params(input->selection, data, &err), &err);
    } else if (data || !proto_field(message, "keepalive")) {
        input_end(input, ERROR(ERROR_BAD_REQUEST,
                               "the stream must have a start, and then data or keepalives"));
    }
}

static void on_abort(void *owner, const struct error *why)
{
    input_free(owner);
}

void process_stream_input(void *e2b, struct request *request)
{
    static const struct rpc_ops OPS = {.on_abort = on_abort, .on_message = on_message};
    struct input *input = input_new(e2b, request);
    /* It may last for hours, and each of its messages has a limit. */
    request_limit_body(request, UINT64_MAX, NULL, &(struct error){0});
    request_allow_silence(request);
    input->rpc = rpc_receive(e2b, request, &OPS, input);
}
