/* OpenAI's shell, local_shell and apply_patch tools. Its models expect each command to start afresh
 * in the folder where a patch's paths start, so commands become `exec` and not `shell`. */
#include "server/worker/dialect/openai.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/worker/dialect/output.h"

#include <float.h>

#define EXIT_NOT_RUN 126
#define EXIT_TIMED_OUT 124
#define SKIPPED "Not executed: an earlier command in this call could not be run."

static int timeout_of(struct script *script, const json_t *action)
{
    double given = script_field(script, action, "timeout_ms", 0, DBL_MAX, 0);
    return (int)MIN(given, LIMIT_SESSION_TTL_S * 1000) ?: script->options->timeout_ms;
}

static json_t *result_at(const struct outcome *outcome, size_t index)
{
    return json_object_get(json_array_get(outcome->results, index), "result");
}

/* shell */

static void translate_shell(struct script *script, json_t *call)
{
    const json_t *action = json_object_get(call, "action");
    const json_t *commands = json_object_get(action, "commands");
    int timeout_ms = timeout_of(script, action);
    if (json_array_size(commands) == 0 || json_array_size(commands) > LIMIT_BATCH_CALLS)
        script_refuse(script, "commands must be a list of 1 to %d commands", LIMIT_BATCH_CALLS);
    for (size_t i = 0; i < json_array_size(commands) && !script->refused; i++) {
        script->action = (int)i;
        script_add(script, "exec",
                   json_pack("{s:O, s:i}", "command", json_array_get(commands, i), "timeout_ms",
                             timeout_ms));
    }
}

static json_t *exited(json_int_t code)
{
    return json_pack("{s:s, s:I}", "type", "exit", "exit_code", code);
}

static json_t *shell_output(const json_t *result, size_t max_characters)
{
    json_t *output = output_shorten(result, max_characters);
    json_object_set_new(output, "outcome",
                        json_get_boolean(result, "timed_out", false)
                            ? json_pack("{s:s}", "type", "timeout")
                            : exited(json_get_integer(result, "exit_code", 0)));
    return output;
}

static json_t *shell_block(const json_t *call, const struct outcome *outcome)
{
    const json_t *action = json_object_get(call, "action");
    json_int_t asked = json_get_integer(action, "max_output_length", 0);
    size_t count = json_array_size(json_object_get(action, "commands"));
    size_t ran = json_array_size(outcome->results);
    json_t *outputs = json_array();
    for (size_t i = 0; i < ran; i++)
        json_array_append_new(
            outputs, shell_output(result_at(outcome, i),
                                  (size_t)(asked > 0 ? asked : outcome->options->max_characters)));
    for (size_t i = ran; i < MAX(MIN(count, LIMIT_BATCH_CALLS), 1); i++)
        json_array_append_new(outputs,
                              json_pack("{s:s, s:o, s:o}", "stdout", "", "stderr",
                                        json_lossy_text(i == ran ? outcome->err.message : SKIPPED),
                                        "outcome", exited(EXIT_NOT_RUN)));
    return json_pack("{s:s, s:O, s:o, s:o*, s:O*}", "type", "shell_call_output", "call_id",
                     json_object_get(call, "call_id"), "output", outputs, "max_output_length",
                     asked > 0 ? json_integer(asked) : NULL, "caller", argument(call, "caller"));
}

const struct tool tool_openai_shell = {.translate = translate_shell, .block = shell_block};

/* apply_patch */

static void translate_patch(struct script *script, json_t *call)
{
    const json_t *operation = json_object_get(call, "operation");
    const char *type = script_text(script, operation, "type");
    const char *path = script_text(script, operation, "path");
    bool deletes = text_equal(type, "delete_file");
    const char *action = deletes                           ? "delete"
                         : text_equal(type, "create_file") ? "create"
                         : text_equal(type, "update_file") ? "update"
                                                           : NULL;
    if (!action)
        script_refuse(script, "unknown operation \"%.60s\"", type);
    const char *diff = deletes ? NULL : script_text(script, operation, "diff");
    script_add(script, "patch",
               json_pack("{s:s, s:s*, s:s*}", "path", path, "action", action, "patch", diff));
}

static void describe_patch(struct buffer *out, const struct outcome *outcome)
{
    const json_t *items = json_object_get(outcome_result(outcome, "patch"), "items");
    for (size_t i = 0; i < json_array_size(items); i++)
        buffer_printf(out, "%s%s was %s.", i ? "\n" : "",
                      json_get_string(json_array_get(items, i), "path", ""),
                      json_get_string(json_array_get(items, i), "action", ""));
    if (outcome->failed)
        output_add_line(out, outcome->err.message);
}

static json_t *patch_block(const json_t *call, const struct outcome *outcome)
{
    AUTO_BUFFER struct buffer text = {0};
    describe_patch(&text, outcome);
    return json_pack("{s:s, s:O, s:s, s:o, s:O*}", "type", "apply_patch_call_output", "call_id",
                     json_object_get(call, "call_id"), "status",
                     outcome->failed ? "failed" : "completed", "output",
                     json_lossy(text.data, text.length), "caller", argument(call, "caller"));
}

const struct tool tool_openai_patch = {.translate = translate_patch, .block = patch_block};

/* local_shell */

/* The models that use this tool write a patch as the argument of a program that does not exist. */
static void translate_local(struct script *script, json_t *call)
{
    const json_t *action = json_object_get(call, "action");
    json_t *argv = json_object_get(action, "command"), *cwd = argument(action, "working_directory");
    int timeout_ms = timeout_of(script, action);
    if (json_array_size(argv) == 0)
        script_refuse(script, "command must be a list: a program and its arguments");
    if (!text_equal(json_get_string(action, "user", "user"), "user"))
        script_refuse(script, "commands run as \"user\"; leave user out");
    if (json_array_size(argv) == 2 &&
        text_equal(json_string_value(json_array_get(argv, 0)), "apply_patch"))
        script_add(script, "patch",
                   json_pack("{s:O, s:O*}", "patch", json_array_get(argv, 1), "cwd", cwd));
    else
        script_add(script, "exec",
                   json_pack("{s:O*, s:O*, s:O*, s:i}", "argv", argv, "env",
                             argument(action, "env"), "cwd", cwd, "timeout_ms", timeout_ms));
}

/* The SDK's type has the call's id in `id`, and OpenAI's own programs send it in `call_id`. */
static json_t *local_block(const json_t *call, const struct outcome *outcome)
{
    const json_t *result = outcome_result(outcome, "exec");
    json_auto_t *output = output_shorten(result, (size_t)outcome->options->max_characters);
    bool timed_out = json_get_boolean(result, "timed_out", false);
    AUTO_BUFFER struct buffer text = {0}, written = {0};
    output_add_line(&text, json_get_string(output, "stdout", ""));
    output_add_line(&text, json_get_string(output, "stderr", ""));
    output_add_line(&text, timed_out ? "The command timed out, and was stopped." : "");
    describe_patch(&text, outcome);
    json_int_t code = outcome->failed ? EXIT_NOT_RUN
                      : timed_out     ? EXIT_TIMED_OUT
                                      : json_get_integer(result, "exit_code", 0);
    json_auto_t *answer = json_pack("{s:o, s:{s:I}}", "output", json_lossy(text.data, text.length),
                                    "metadata", "exit_code", code);
    json_write(&written, answer);
    json_t *id = json_object_get(call, "call_id");
    return json_pack("{s:s, s:O, s:O, s:s}", "type", "local_shell_call_output", "id", id, "call_id",
                     id, "output", buffer_text(&written));
}

const struct tool tool_openai_local_shell = {.translate = translate_local, .block = local_block};
