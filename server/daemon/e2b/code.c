/* The service behind @e2b/code-interpreter. Each request is one `exec` of the workbench's
 * `run-code`, which prints the answer in the SDK's own format. It is passed on unread. */
#include "common/text.h"
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/command.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/proto.h"
#include "server/daemon/e2b/routes.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/http/request.h"

#define COMPLAINT_MAX 400
#define TICK_MS 1000
#define QUIET_TICKS 30 /* proxies, and Node's fetch(), give up on an answer that stays quiet */
#define KEEPALIVE "{\"type\":\"keepalive\"}\n"
/* A cell's own timeout is its client's, which leaves when the time is up. */
#define CELL_MS (24 * 3600 * INT64_C(1000))
#define CONTEXT_MS (5 * 60 * INT64_C(1000))

/* The exit statuses of run_code/context.py, and that of `env` when it finds no program. */
enum {
    EXIT_BAD_REQUEST = 2,
    EXIT_NO_CONTEXT = 3,
    EXIT_NO_PROGRAM = 127
};

struct run {
    struct command_call call;
    struct e2b *e2b;
    struct request *request;
    bool is_cell, started, inside_line;
    struct buffer complaint; /* the start of its stderr */
    struct timer tick;
    unsigned quiet_ticks;
};

static void run_free(struct run *run)
{
    command_call_stop(&run->call);
    timer_free(&run->tick);
    buffer_free(&run->complaint);
    free(run);
}

static void run_write(struct run *run, const void *data, size_t size)
{
    if (!run->started)
        respond_start(run->request, 200, run->is_cell ? "application/x-ndjson" : "application/json",
                      -1);
    run->started = true;
    run->quiet_ticks = 0;
    run->inside_line = ((const char *)data)[size - 1] != '\n';
    respond_write(run->request, data, size);
}

/* Once a cell has begun, a failure can only be its error. But the SDK knows a sandbox that has gone
 * by an answer that is cut short. */
static void run_fail(struct run *run, const struct error *err)
{
    struct error cause = e2b_explain(run->e2b, run->request, err);
    if (!run->started) {
        respond_error(run->request, err);
    } else if (!run->is_cell || run->inside_line || cause.code == ERROR_UNAVAILABLE) {
        respond_finish(run->request, false);
    } else {
        AUTO_BUFFER struct buffer line = {0};
        json_auto_t *message =
            json_pack("{ss ss so ss}", "type", "error", "name", "UnexpectedEndOfExecution", "value",
                      json_lossy_text(cause.message), "traceback", "");
        json_write(&line, message);
        buffer_put_u8(&line, '\n');
        run_write(run, line.data, line.length);
        respond_finish(run->request, true);
    }
    run_free(run);
}

static bool check_exit(struct run *run, const json_t *result, struct error *err)
{
    int64_t status = json_get_integer(result, "exit_code", -1);
    const char *complaint = buffer_text(&run->complaint);
    int length = (int)run->complaint.length;
    length -= length > 0 && complaint[length - 1] == '\n';
    if (json_get_boolean(result, "timed_out", false))
        return error_set(err, ERROR_TIMEOUT, "run-code took too long, and was stopped");
    if (status == EXIT_NO_PROGRAM)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this sandbox's image has no kernels; use the template `workbench`, which "
                         "an admin builds or updates with `deskbox image build --name workbench`");
    if (status == EXIT_BAD_REQUEST || status == EXIT_NO_CONTEXT)
        return error_set(err, status == EXIT_NO_CONTEXT ? ERROR_NOT_FOUND : ERROR_BAD_REQUEST,
                         "%.*s", length, complaint);
    return status == 0 || error_set(err, ERROR_GUEST_FAILED, "run-code ended with status %d%s%.*s",
                                    (int)status, length ? ": " : "", length, complaint);
}

static void on_output(void *owner, enum terminal_channel channel, const uint8_t *data, size_t size)
{
    struct run *run = owner;
    if (channel == TERMINAL_ERRORS) {
        buffer_append(&run->complaint, data, MIN(size, COMPLAINT_MAX - run->complaint.length));
        return;
    }
    run_write(run, data, size);
    command_call_pause(&run->call, respond_congested(run->request));
}

static void on_end(void *owner, const json_t *result, const struct error *why)
{
    struct run *run = owner;
    struct error err;
    if (why || !check_exit(run, result, &err)) {
        run_fail(run, why ?: &err);
        return;
    }
    if (run->started)
        respond_finish(run->request, true);
    else
        e2b_respond(run->request, 204, NULL);
    run_free(run);
}

static void on_drain(void *owner)
{
    struct run *run = owner;
    command_call_pause(&run->call, false);
}

static void on_leave(void *owner)
{
    run_fail(owner, ERROR(ERROR_CANCELLED, "the client left"));
}

static void on_tick(void *owner)
{
    struct run *run = owner;
    struct error err;
    if (!request_check_token(run->request, &err)) {
        run_fail(run, &err);
        return;
    }
    timer_start(&run->tick, TICK_MS);
    if (++run->quiet_ticks >= QUIET_TICKS && run->is_cell && run->started && !run->inside_line &&
        !respond_congested(run->request))
        run_write(run, KEEPALIVE, strlen(KEEPALIVE));
}

/* Through `env`, a missing program has an exit status. Otherwise only a message would tell. */
static json_t *new_argv(void)
{
    return json_pack("[ss]", "/usr/bin/env", "/usr/local/bin/run-code");
}

/* In one word, so that no value is taken for an option. */
static void add_option(json_t *argv, const char *name, const char *value)
{
    if (value)
        json_array_append_new(argv, json_sprintf("--%s=%s", name, value));
}

/* Steals `argv`. `code` and `env` are a cell's, or NULL. */
static void run_start(struct e2b *e2b, struct request *request, json_t *argv, const char *code,
                      json_t *env)
{
    static const struct command_ops COMMAND_OPS = {.on_output = on_output, .on_end = on_end};
    static const struct request_ops REQUEST_OPS = {.on_drain = on_drain, .on_leave = on_leave};
    /* With this scope, a kernel outlives the call that started it even if that is cancelled. */
    json_auto_t *params =
        json_pack("{so ss* sO* sI ss sb}", "argv", argv, "stdin", code, "env", env, "timeout_ms",
                  (json_int_t)(code ? CELL_MS : CONTEXT_MS), "scope", "group", "stream", true);
    struct session *session = e2b_session(e2b, request);
    if (!session)
        return;
    struct run *run = NEW(struct run);
    *run = (struct run){{&COMMAND_OPS, run}, e2b, request, .is_cell = code != NULL};
    timer_init(&run->tick, e2b->sessions->loop, on_tick, run);
    timer_start(&run->tick, TICK_MS);
    request_watch(request, &REQUEST_OPS, run);
    command_call_start(&run->call, session, request, "exec", STEAL(params));
}

static void execute(void *owner, struct request *request)
{
    const json_t *body = request_body(request);
    const char *code = NULL, *language = NULL, *context = NULL;
    json_t *env = NULL;
    struct error err;
    if (!proto_string(body, "code", &code, &err) ||
        !proto_string(body, "language", &language, &err) ||
        !proto_string(body, "context_id", &context, &err) ||
        !proto_string_map(body, "env_vars", &env, &err)) {
        respond_error(request, &err);
    } else if (!code || (language && context)) {
        respond_error(request, ERROR(ERROR_BAD_REQUEST,
                                     "give code, and at most one of language and context_id"));
    } else {
        json_t *argv = new_argv();
        add_option(argv, "language", language);
        add_option(argv, "context", context);
        run_start(owner, request, argv, code, env);
    }
}

static void create_context(void *owner, struct request *request)
{
    const char *language = NULL, *cwd = NULL;
    struct error err;
    if (!proto_string(request_body(request), "language", &language, &err) ||
        !proto_string(request_body(request), "cwd", &cwd, &err)) {
        respond_error(request, &err);
        return;
    }
    json_t *argv = new_argv();
    json_array_append_new(argv, json_string("--create"));
    add_option(argv, "language", language);
    add_option(argv, "cwd", cwd);
    run_start(owner, request, argv, NULL, NULL);
}

static void list_contexts(void *owner, struct request *request)
{
    json_t *argv = new_argv();
    json_array_append_new(argv, json_string("--list"));
    run_start(owner, request, argv, NULL, NULL);
}

static void change_context(struct e2b *e2b, struct request *request, const char *change)
{
    json_auto_t *id = json_lossy_text(request_part(request, "context"));
    json_t *argv = new_argv();
    add_option(argv, change, json_string_value(id));
    run_start(e2b, request, argv, NULL, NULL);
}

static void restart_context(void *owner, struct request *request)
{
    change_context(owner, request, "restart");
}

static void remove_context(void *owner, struct request *request)
{
    change_context(owner, request, "remove");
}

/* This SDK puts an error's whole body in its message, and reads 502 as a sandbox that has gone. */
static bool refuse(void *owner, struct request *request, const struct error *err)
{
    struct error cause = e2b_explain(owner, request, err);
    int status;
    json_auto_t *error = e2b_connect_error(&cause, &status);
    const char *message = json_get_string(error, "message", "");
    respond_start(request, cause.code == ERROR_UNAVAILABLE ? 502 : status,
                  "text/plain; charset=utf-8", (int64_t)strlen(message));
    respond_write(request, message, strlen(message));
    respond_finish(request, true);
    return true;
}

/* For contexts, the JavaScript SDK sends only the traffic token. That one is also given to a port's
 * visitors, so it is good for nothing that runs code. */
static bool authenticate_traffic(void *owner, struct request *request, const char *secret,
                                 struct error *err)
{
    AUTO_FREE char *session = e2b_verify(owner, request, "traffic", secret, err);
    return session && text_copy(request->token.session, sizeof(request->token.session), session);
}

static const struct route_dialect CELLS = {"x-access-token:", NULL, refuse, e2b_authenticate_guest};
static const struct route_dialect CONTEXTS = {"e2b-traffic-access-token:", NULL, refuse,
                                              authenticate_traffic};

const struct route e2b_code_routes[] = {
    E2B_ROUTE("POST", "/execute", execute, BODY_JSON, CELLS),
    E2B_ROUTE("POST", "/contexts", create_context, BODY_JSON, CONTEXTS),
    E2B_ROUTE("GET", "/contexts", list_contexts, BODY_NONE, CONTEXTS),
    E2B_ROUTE("POST", "/contexts/{context}/restart", restart_context, BODY_NONE, CONTEXTS),
    E2B_ROUTE("DELETE", "/contexts/{context}", remove_context, BODY_NONE, CONTEXTS),
    {0},
};
