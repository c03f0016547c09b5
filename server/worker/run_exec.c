/* `exec`, `process` and `shell`: checks what is asked, and has the guest do it. */
#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/calls.h"
#include "server/worker/command_output.h"
#include "server/worker/runs.h"
#include "server/worker/secrets.h"

#define SHELL_DEFAULT_MS 120000

static bool has(const struct call *call, const char *field)
{
    const json_t *value = json_object_get(call->params, field);
    return value && !json_is_false(value);
}

/* The first of `fields`, which ends with NULL, that the call has. */
static const char *first_given(const struct call *call, const char *const *fields)
{
    while (*fields && !has(call, *fields))
        fields++;
    return *fields;
}

#define FIRST_GIVEN(call, ...) first_given(call, (const char *const[]){__VA_ARGS__, NULL})

static unsigned output_flags(const struct call *call)
{
    return (has(call, "stream") ? OUTPUT_STREAMS : 0) |
           (call_in_dialect(call) ? OUTPUT_KEEPS_END : 0);
}

static bool is_following(const struct call *call)
{
    return call->following;
}

static bool check_follow(const struct call *call, struct error *err)
{
    if (!call->client && !call->raw_io)
        return error_set(err, ERROR_BAD_REQUEST,
                         "follow needs the control socket; over HTTP, use the action wait");
    return calls_count_running(call->worker->calls, is_following) < LIMIT_FOLLOWERS ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%d calls follow commands already; wait for one to end", LIMIT_FOLLOWERS);
}

/* `process` */

static bool check_process(const struct call *call, const char *action, struct error *err)
{
    static const struct {
        const char *field, *action;
    } OWN[] = {{"text", "input"}, {"close", "input"}, {"cols", "resize"}, {"rows", "resize"},
               {"scope", "kill"}, {"signal", "kill"}, {"details", "list"}};
    for (size_t i = 0; i < ARRAY_SIZE(OWN); i++)
        if (has(call, OWN[i].field) && !text_equal(action, OWN[i].action))
            return error_set(err, ERROR_BAD_REQUEST, "%s is for the action %s", OWN[i].field,
                             OWN[i].action);
    if (has(call, "process") + has(call, "pid") + has(call, "tag") > 1)
        return error_set(err, ERROR_BAD_REQUEST, "give only one of process, pid and tag");
    if (text_equal(action, "input") && !FIRST_GIVEN(call, "text", "close"))
        return error_set(err, ERROR_BAD_REQUEST, "input needs text, or close");
    if (text_equal(action, "resize") && !(has(call, "cols") && has(call, "rows")))
        return error_set(err, ERROR_BAD_REQUEST, "resize needs cols and rows");
    return !text_equal(action, "follow") || check_follow(call, err);
}

static void on_input_timeout(struct call *call)
{
    call_cut_short(call,
                   ERROR(ERROR_TIMEOUT, "the command has not read its input yet; it stays queued"));
}

/* The bytes go as one message, because the guest has no base64. */
static void send_input(struct call *call, json_t *params)
{
    static const struct stream_ops OPS = {.on_close = command_on_result};
    const char *text = json_get_string(call->params, "text", "");
    AUTO_BUFFER struct buffer bytes = {0};
    if (!text_equal(json_get_string(params, "encoding", NULL), "base64")) {
        buffer_append_text(&bytes, text);
    } else if (!crypto_base64_decode(&bytes, text, strlen(text))) {
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "text is not base64"));
        return;
    }
    json_object_del(params, "text");
    json_object_update_new(params, command_input_terms(call));
    call_guest(call, "job", params, &OPS);
    stream_send(call->guest, bytes.data, bytes.length);
    call_set_timer(call, (uint64_t)json_get_integer(params, "timeout_ms", LIMIT_EXEC_DEFAULT_MS),
                   on_input_timeout);
}

/* The guest then closes the stream, after the output that is on its way. */
static void on_follow_timeout(struct call *call)
{
    stream_end(call->guest);
}

void run_process(struct call *call)
{
    const char *action = json_get_string(call->params, "action", "status");
    json_auto_t *params = json_copy(call->params);
    json_object_set_new(params, "action", json_string(action));
    struct error err;
    if (!check_process(call, action, &err)) {
        call_fail(call, &err);
    } else if (text_equal(action, "input")) {
        send_input(call, params);
    } else if (text_equal(action, "follow")) {
        command_output_start(call, "job", params, OUTPUT_IN_RESULT | OUTPUT_FOLLOWS);
        if (has(call, "timeout_ms"))
            call_set_timer(call, (uint64_t)json_get_integer(params, "timeout_ms", 0),
                           on_follow_timeout);
    } else {
        bool reads = text_equal(action, "output") || text_equal(action, "wait");
        /* An older guest would ignore these fields, whereas it refuses the op `job`. */
        bool is_new = FIRST_GIVEN(call, "pid", "tag", "cols", "scope", "details");
        command_output_start(call, is_new ? "job" : "process", params,
                             output_flags(call) | (reads ? OUTPUT_IN_RESULT : 0));
    }
}

/* `shell` and `exec` */

static json_t *command_params(const struct call *call, int64_t default_ms)
{
    json_t *params = json_copy(call->params);
    if (default_ms && !json_object_get(params, "timeout_ms"))
        json_object_set_new(params, "timeout_ms", json_integer(default_ms));
    secrets_add_environment(call->worker, params);
    return params;
}

void run_shell(struct call *call)
{
    if (!FIRST_GIVEN(call, "command", "restart")) {
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give a command, or restart"));
        return;
    }
    json_auto_t *params = command_params(call, SHELL_DEFAULT_MS);
    json_object_set_new(params, "person", json_boolean(call->by_person));
    command_output_start(call, "shell", params,
                         output_flags(call) | OUTPUT_IN_RESULT | OUTPUT_KEEPS_END);
}

static bool in_foreground(const struct call *call)
{
    return run_of(call->method) == run_exec && !FIRST_GIVEN(call, "background", "follow");
}

static bool check_exec(const struct call *call, struct error *err)
{
    size_t most = (size_t)call->worker->limits.execs;
    const char *for_background = FIRST_GIVEN(call, "open_stdin", "terminal", "tag");
    if (has(call, "command") == has(call, "argv"))
        return error_set(err, ERROR_BAD_REQUEST, "give either command or argv");
    if (for_background && in_foreground(call))
        return error_set(err, ERROR_BAD_REQUEST, "%s needs background or follow", for_background);
    if (FIRST_GIVEN(call, "cols", "rows") && !has(call, "terminal"))
        return error_set(err, ERROR_BAD_REQUEST, "cols and rows need terminal");
    if (text_equal(json_get_string(call->params, "user", NULL), "root") &&
        !call_may_be_root(call, err))
        return false;
    if (has(call, "follow"))
        return check_follow(call, err);
    return calls_count_running(call->worker->calls, in_foreground) <= most ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%zu commands are running already; wait for one to end (limit execs)", most);
}

void run_exec(struct call *call)
{
    struct error err;
    if (!check_exec(call, &err)) {
        call_fail(call, &err);
        return;
    }
    bool foreground = in_foreground(call), follows = has(call, "follow");
    json_auto_t *params =
        command_params(call, foreground ? call->worker->limits.exec_default_ms : 0);
    if (!foreground) {
        json_object_set_new(params, "background", json_true());
        json_object_set_new(params, "private", json_boolean(call->private));
        json_object_set(params, "own_env", json_object_get(call->params, "env"));
    }
    bool is_new = FIRST_GIVEN(call, "follow", "open_stdin", "terminal", "tag", "scope");
    command_output_start(call, is_new ? "job" : "exec", params,
                         output_flags(call) | (follows ? OUTPUT_FOLLOWS : 0) |
                             (foreground || follows ? OUTPUT_IN_RESULT : 0));
}
