/* Commands and terminals: the service process.Process. Each is a background command of `exec`, so
 * it outlives its client and this daemon. */
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/command.h"
#include "server/daemon/e2b/control.h"
#include "server/daemon/e2b/desktop.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/process_input.h"
#include "server/daemon/e2b/process_messages.h"
#include "server/daemon/e2b/routes.h"
#include "server/daemon/e2b/rpc.h"
#include "server/daemon/e2b/sandbox.h"

/* A Start or a Connect. */
struct follower {
    struct rpc *rpc;
    struct command_call call;
    bool terminal;
};

static void on_start(void *owner, const json_t *status)
{
    struct follower *follower = owner;
    follower->terminal = json_get_boolean(status, "terminal", false);
    rpc_send(follower->rpc, process_start_event(json_get_integer(status, "pid", 0)));
    rpc_keep_alive(follower->rpc, process_keepalive_event());
}

static void on_output(void *owner, enum terminal_channel channel, const uint8_t *data, size_t size)
{
    struct follower *follower = owner;
    const char *output = follower->terminal           ? "pty"
                         : channel == TERMINAL_ERRORS ? "stderr"
                                                      : "stdout";
    rpc_send(follower->rpc, process_data_event(output, data, size));
    command_call_pause(&follower->call, rpc_congested(follower->rpc));
}

static void on_end(void *owner, const json_t *status, const struct error *err)
{
    AUTO_FREE struct follower *follower = owner;
    if (json_get_boolean(status, "timed_out", false)) {
        rpc_end(follower->rpc,
                ERROR(ERROR_TIMEOUT, "the command was killed at the timeout of its start"));
        return;
    }
    if (!err)
        rpc_send(follower->rpc, process_end_event(json_get_integer(status, "exit_code", -1),
                                                  json_get_integer(status, "signal", 0)));
    rpc_end(follower->rpc, err);
}

static void on_abort(void *owner, const struct error *why)
{
    AUTO_FREE struct follower *follower = owner;
    command_call_stop(&follower->call);
}

static void on_drain(void *owner)
{
    struct follower *follower = owner;
    command_call_pause(&follower->call, false);
}

/* Steals `params`. Without them, `err` says why. */
static void follow(struct rpc *rpc, struct session *session, const char *method, json_t *params,
                   const struct error *err)
{
    static const struct command_ops COMMAND_OPS = {on_start, on_output, on_end};
    static const struct rpc_ops RPC_OPS = {.on_abort = on_abort, .on_drain = on_drain};
    if (!params) {
        rpc_end(rpc, err);
        return;
    }
    struct follower *follower = NEW(struct follower);
    *follower = (struct follower){rpc, {&COMMAND_OPS, follower}};
    rpc_watch(rpc, &RPC_OPS, follower);
    command_call_start(&follower->call, session, rpc_request(rpc), method, params);
}

/* The sandbox's own id opens its ports, and a command's variables are recorded. So this gives the
 * session's, which the SDKs may use in its place. */
static void add_identity(json_t *params, const struct session *session)
{
    json_auto_t *sandbox = e2b_identify(session);
    process_add_identity(params, session->record.id, json_get_string(sandbox, "templateID", ""),
                         session->record.project);
}

static void start_command(struct rpc *rpc, struct session *session, json_t *message)
{
    struct error err;
    const char *user = e2b_user(rpc_request(rpc), &err);
    json_t *params = user ? process_start_params(message, user, rpc_timeout_ms(rpc), &err) : NULL;
    if (e2b_desktop_start(rpc, session, params)) {
        json_decref(params);
        return;
    }
    add_identity(params, session);
    follow(rpc, session, "exec", params, &err);
}

static void post_start(void *owner, struct request *request)
{
    rpc_serve(owner, request, start_command);
}

static void connect_to_command(struct rpc *rpc, struct session *session, json_t *message)
{
    struct error err;
    follow(rpc, session, "process", process_params(message, "follow", &err), &err);
}

static void post_connect(void *owner, struct request *request)
{
    rpc_serve(owner, request, connect_to_command);
}

/* Steals `params`. Without them, `err` says why. */
static void call_process(struct e2b *e2b, struct request *request, json_t *params,
                         const struct error *err, e2b_result *on_result)
{
    struct session *session = NULL;
    if (!params)
        respond_error(request, err);
    else if ((session = e2b_session(e2b, request)))
        e2b_call(session, request, "process", params, on_result, NULL);
    else
        json_decref(params);
}

static void answer_nothing(struct request *request, json_t *result, json_t *context)
{
    e2b_respond(request, 200, json_object());
}

static void answer_list(struct request *request, json_t *result, json_t *context)
{
    e2b_respond(request, 200, process_list_response(result));
}

static void post_list(void *owner, struct request *request)
{
    call_process(owner, request, json_pack("{ss sb}", "action", "list", "details", true), NULL,
                 answer_list);
}

static void post_update(void *owner, struct request *request)
{
    struct error err;
    call_process(owner, request, process_update_params(request_body(request), &err), &err,
                 answer_nothing);
}

static void post_signal(void *owner, struct request *request)
{
    struct error err;
    json_t *params = process_signal_params(request_body(request), &err);
    if (e2b_desktop_signal(owner, request, params))
        json_decref(params);
    else
        call_process(owner, request, params, &err, answer_nothing);
}

static void post_close_stdin(void *owner, struct request *request)
{
    struct error err;
    json_t *params = process_params(request_body(request), "input", &err);
    json_object_set_new(params, "close", json_true());
    call_process(owner, request, params, &err, answer_nothing);
}

const struct route e2b_process_routes[] = {
    E2B_STREAM("process.Process/Start", post_start),
    E2B_STREAM("process.Process/Connect", post_connect),
    E2B_UNARY("process.Process/List", post_list),
    E2B_UNARY("process.Process/Update", post_update),
    E2B_UNARY("process.Process/SendInput", process_send_input),
    E2B_STREAM("process.Process/StreamInput", process_stream_input),
    E2B_UNARY("process.Process/SendSignal", post_signal),
    E2B_UNARY("process.Process/CloseStdin", post_close_stdin),
    {0},
};
