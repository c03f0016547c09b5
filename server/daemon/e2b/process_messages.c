#include "server/daemon/e2b/process_messages.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/e2b/proto.h"

#include <inttypes.h>
#include <signal.h>

#define TIMEOUT_MOST_MS ((uint64_t)LIMIT_SESSION_TTL_S * 1000)

/* A size of 0, which protobuf leaves out, keeps the default. */
static bool add_size(json_t *params, const json_t *pty, struct error *err)
{
    static const char *const SIDES[] = {"cols", "rows"};
    json_t *size = NULL;
    if (!proto_message(pty, "size", &size, err))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(SIDES); i++) {
        uint64_t cells = 0;
        if (!proto_unsigned(size, SIDES[i], UINT32_MAX, &cells, err))
            return false;
        if (cells)
            json_object_set_new(params, SIDES[i], json_integer((json_int_t)cells));
    }
    return true;
}

json_t *process_start_params(const json_t *message, const char *user, uint64_t timeout_ms,
                             struct error *err)
{
    json_t *config = NULL, *pty = NULL, *args = NULL, *envs = NULL;
    const char *program = "", *cwd = "", *tag = "";
    bool open_stdin = true; /* for clients from before that field */
    if (!proto_message(message, "process", &config, err) ||
        !proto_message(message, "pty", &pty, err) || !proto_string(message, "tag", &tag, err) ||
        !proto_boolean(message, "stdin", &open_stdin, err) ||
        !proto_string(config, "cmd", &program, err) || !proto_strings(config, "args", &args, err) ||
        !proto_string_map(config, "envs", &envs, err) || !proto_string(config, "cwd", &cwd, err))
        return NULL;
    if (!*program) {
        error_set(err, ERROR_BAD_REQUEST, "process.cmd is required");
        return NULL;
    }
    /* As on E2B, a daemon that the command has started outlives its timeout. */
    json_auto_t *params = json_pack("{s[s] sO* ss* ss* ss ss sb}", "argv", program, "env", envs,
                                    "cwd", *cwd ? cwd : NULL, "tag", *tag ? tag : NULL, "user",
                                    user, "scope", "group", "follow", true);
    json_array_extend(json_object_get(params, "argv"), args);
    if (pty || open_stdin)
        json_object_set_new(params, pty ? "terminal" : "open_stdin", json_true());
    /* A longer one never comes in a session's life. */
    if (timeout_ms > 0 && timeout_ms <= TIMEOUT_MOST_MS)
        json_object_set_new(params, "timeout_ms", json_integer((json_int_t)timeout_ms));
    return add_size(params, pty, err) ? STEAL(params) : NULL;
}

static const char *const IDENTITY[] = {"E2B_SANDBOX", "E2B_SANDBOX_ID", "E2B_TEMPLATE_ID",
                                       "E2B_TEAM_ID"};

void process_add_identity(json_t *params, const char *sandbox, const char *template,
                          const char *team)
{
    json_t *env = json_pack("{ss ss ss ss}", IDENTITY[0], "true", IDENTITY[1], sandbox, IDENTITY[2],
                            template, IDENTITY[3], team);
    json_object_update(env, json_object_get(params, "env"));
    json_object_set_new(params, "env", env);
}

json_t *process_params(const json_t *message, const char *action, struct error *err)
{
    json_t *selector = NULL;
    uint64_t pid = 0;
    const char *tag = NULL;
    if (!proto_message(message, "process", &selector, err) ||
        !proto_unsigned(selector, "pid", UINT32_MAX, &pid, err) ||
        !proto_string(selector, "tag", &tag, err))
        return NULL;
    if (!proto_field(selector, "pid") == !tag)
        error_set(err, ERROR_BAD_REQUEST, "process must have either a pid or a tag");
    else if (pid)
        return json_pack("{ss sI}", "action", action, "pid", (json_int_t)pid);
    else if (tag && *tag)
        return json_pack("{ss ss}", "action", action, "tag", tag);
    else
        error_set(err, ERROR_NOT_FOUND, "no command has the pid 0 or an empty tag");
    return NULL;
}

json_t *process_update_params(const json_t *message, struct error *err)
{
    json_t *pty = NULL;
    if (!proto_message(message, "pty", &pty, err))
        return NULL;
    json_auto_t *params = process_params(message, pty ? "resize" : "status", err);
    return params && add_size(params, pty, err) ? STEAL(params) : NULL;
}

/* A command passes TERM on to its children as it sees fit. It cannot do that with KILL. */
json_t *process_signal_params(const json_t *message, struct error *err)
{
    static const struct proto_constant SIGNALS[] = {
        {"SIGNAL_SIGTERM", SIGTERM}, {"SIGNAL_SIGKILL", SIGKILL}, {0}};
    int number = 0;
    if (!proto_enum(message, "signal", SIGNALS, &number, err))
        return NULL;
    if (number == 0) {
        error_set(err, ERROR_BAD_REQUEST, "signal is required");
        return NULL;
    }
    json_t *params = process_params(message, "kill", err);
    json_object_update_new(
        params, number == SIGKILL ? json_pack("{ss}", "scope", "group")
                                  : json_pack("{ss ss}", "scope", "process", "signal", "TERM"));
    return params;
}

/* Text goes as text, for whoever approves it or searches the replay. */
static json_t *input_fields(struct buffer *bytes)
{
    const char *text = buffer_text(bytes);
    json_auto_t *plain = strlen(text) == bytes->length ? json_string(text) : NULL;
    if (plain && json_written_size(plain) <= LIMIT_CALL_JSON)
        return json_pack("{sO}", "text", plain);
    return json_pack("{so ss}", "text", proto_from_bytes(bytes->data, bytes->length), "encoding",
                     "base64");
}

json_t *process_input_params(const json_t *selection, const json_t *message, struct error *err)
{
    json_t *input = NULL;
    AUTO_BUFFER struct buffer bytes = {0};
    if (!proto_message(message, "input", &input, err) ||
        !proto_bytes(input, "stdin", &bytes, err) || !proto_bytes(input, "pty", &bytes, err))
        return NULL;
    if (!proto_field(input, "stdin") == !proto_field(input, "pty")) {
        error_set(err, ERROR_BAD_REQUEST, "input must have either stdin or pty");
        return NULL;
    }
    json_t *params = process_params(selection, "input", err);
    json_object_update_new(params, input_fields(&bytes));
    /* The client decides how long to wait for the command to read it. */
    json_object_set_new(params, "timeout_ms", json_integer(TIMEOUT_MOST_MS));
    return params;
}

static json_t *process_info(const json_t *status)
{
    const json_t *argv = json_object_get(status, "argv");
    json_t *args = json_array(), *envs = json_object(), *value;
    const char *name;
    if (!argv)
        json_array_append_new(args, json_string("-c"));
    for (size_t i = 1; i < json_array_size(argv); i++)
        json_array_append_new(args, json_string(json_string_value(json_array_get(argv, i))));
    if (!argv)
        json_array_append_new(args, json_string(json_get_string(status, "command", "")));
    json_object_foreach(json_object_get(status, "env"), name, value)
        json_object_set_new(envs, name, json_string(json_string_value(value)));
    for (size_t i = 0; i < ARRAY_SIZE(IDENTITY); i++)
        json_object_del(envs, IDENTITY[i]);
    return json_pack("{sI ss* s{ss so so ss*}}", "pid",
                     (json_int_t)json_get_integer(status, "pid", 0), "tag",
                     json_get_string(status, "tag", NULL), "config", "cmd",
                     json_string_value(json_array_get(argv, 0)) ?: "/bin/bash", "args", args,
                     "envs", envs, "cwd", json_get_string(status, "cwd", NULL));
}

json_t *process_list_response(const json_t *result)
{
    json_t *processes = json_array(), *status;
    size_t index;
    json_array_foreach(json_object_get(result, "items"), index, status)
        json_array_append_new(processes, process_info(status));
    return json_pack("{so}", "processes", processes);
}

json_t *process_start_event(int64_t pid)
{
    return json_pack("{s{s{sI}}}", "event", "start", "pid", (json_int_t)pid);
}

json_t *process_data_event(const char *output, const void *data, size_t size)
{
    return json_pack("{s{s{so}}}", "event", "data", output, proto_from_bytes(data, size));
}

/* Programs read these words, and the exit code -1, as E2B gives them. */
json_t *process_end_event(int64_t exit_code, int64_t signal)
{
    const char *cause = signal > 0 && signal < NSIG ? sigdescr_np((int)signal) : NULL;
    AUTO_FREE char *status = cause    ? xasprintf("signal: %s", cause)
                             : signal ? xasprintf("signal: signal %" PRId64, signal)
                                      : xasprintf("exit status %" PRId64, exit_code);
    text_make_lower(status);
    return json_pack("{s{s{sI sb ss ss*}}}", "event", "end", "exitCode",
                     (json_int_t)(signal ? -1 : exit_code), "exited", !signal, "status", status,
                     "error", signal || exit_code ? status : NULL);
}

json_t *process_keepalive_event(void)
{
    return json_pack("{s{s{}}}", "event", "keepalive");
}
