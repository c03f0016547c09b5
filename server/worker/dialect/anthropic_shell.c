/* Anthropic's bash tool and text editor. Their versions differ only in the editor's name, in
 * whether it has undo_edit, and in what insert calls its text. */
#include "server/worker/dialect/anthropic.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/worker/dialect/output.h"

#include <math.h>

/* bash */

static void translate_bash(struct script *script, json_t *call)
{
    const json_t *input = json_object_get(call, "input");
    json_t *params = json_pack("{s:i}", "timeout_ms", script->options->timeout_ms);
    bool restart = json_get_boolean(input, "restart", false);
    if (restart)
        json_object_set_new(params, "restart", json_true());
    if (!restart || argument(input, "command"))
        json_object_set_new(params, "command", json_string(script_text(script, input, "command")));
    script_add(script, "shell", params);
}

static json_t *bash_text(const json_t *call, const json_t *result, const struct options *options)
{
    AUTO_BUFFER struct buffer text = {0}, end = {0};
    if (json_get_boolean(json_object_get(call, "input"), "restart", false))
        output_add_line(&text, "The shell has been restarted.");
    json_auto_t *output = output_shorten(result, (size_t)options->max_characters);
    output_add_line(&text, json_get_string(output, "stdout", ""));
    output_add_line(&text, json_get_string(output, "stderr", ""));

    int status = (int)json_get_integer(result, "exit_code", 0);
    if (json_get_boolean(result, "timed_out", false))
        buffer_printf(&end,
                      "The command was stopped after %g s. Run what takes longer in the "
                      "background, with its output in a file.",
                      options->timeout_ms / 1e3);
    else if (status != 0)
        buffer_printf(&end, "Exit code %d", status);
    if (json_get_boolean(result, "ended", false))
        output_add_line(&end, "The shell has ended. The next command starts a new one, in the home "
                              "folder and without this one's variables.");
    output_add_line(&text, buffer_text(&end));
    /* The API refuses a block of text that is only white space. */
    bool blank = strspn(buffer_text(&text), " \t\n\v\f\r") == text.length;
    return json_string(blank ? "(no output)" : buffer_text(&text));
}

/* An exit code is the command's answer, and no error of the tool's. A timeout is one. */
static json_t *bash_block(const json_t *call, const struct outcome *outcome)
{
    const json_t *result = outcome_result(outcome, "shell");
    json_t *content = json_array();
    anthropic_add_text(content, bash_text(call, result, outcome->options));
    json_t *block = anthropic_block(call, outcome, "", content);
    if (json_get_boolean(result, "timed_out", false))
        json_object_set_new(block, "is_error", json_true());
    return block;
}

const struct tool tool_anthropic_bash = {.translate = translate_bash, .block = bash_block};

/* The text editor */

static void translate_editor(struct script *script, json_t *call)
{
    json_t *input = json_object_get(call, "input");
    const char *command = script_text(script, input, "command");
    const char *path = script_text(script, input, "path");
    if (text_equal(command, "view")) {
        script_add(script, "view",
                   json_pack("{s:s, s:O*, s:i}", "path", path, "lines",
                             argument(input, "view_range"), "max_characters",
                             MIN(script->options->max_characters, (int)LIMIT_CALL_JSON)));
    } else if (text_equal(command, "create")) {
        const char *text = script_text(script, input, "file_text");
        script_add(script, "edit", json_pack("{s:s, s:s}", "path", path, "text", text));
    } else if (text_equal(command, "str_replace")) {
        const char *old = script_text(script, input, "old_str");
        const char *new = argument(input, "new_str") ? script_text(script, input, "new_str") : "";
        script_add(script, "edit",
                   json_pack("{s:s, s:s, s:s}", "path", path, "old_text", old, "text", new));
    } else if (text_equal(command, "insert")) {
        bool older = !argument(input, "insert_text") && argument(input, "new_str");
        const char *text = script_text(script, input, older ? "new_str" : "insert_text");
        int line = (int)script_field(script, input, "insert_line", 0, INT32_MAX, NAN);
        script_add(script, "edit",
                   json_pack("{s:s, s:i, s:s}", "path", path, "after_line", line, "text", text));
    } else if (text_equal(command, "undo_edit")) {
        script_add(script, "edit", json_pack("{s:s, s:b}", "path", path, "undo", true));
    } else {
        script_refuse(script, "unknown command \"%.60s\"", command);
    }
}

static void add_numbered_lines(struct buffer *out, const json_t *result)
{
    json_int_t number = json_get_integer(result, "first_line", 1);
    for (const char *line = json_get_string(result, "text", ""); *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        buffer_printf(out, "%6" JSON_INTEGER_FORMAT "\t%.*s\n", number++, length, line);
        line += length;
    }
}

static void describe_view(struct buffer *out, const json_t *view)
{
    const char *path = json_get_string(view, "path", ""), *text = json_get_string(view, "text", "");
    bool folder = text_equal(json_get_string(view, "type", NULL), "folder");
    if (folder)
        buffer_printf(out, "%s has %s\n%s", path,
                      *text ? "these, two levels deep and leaving out what is hidden:"
                            : "nothing in it, or only what is hidden.",
                      text);
    else if (!*text)
        buffer_printf(out, "%s is empty.", path);
    else
        add_numbered_lines(out, view);
    bool whole_lines = text_ends_with(text, "\n");
    if (json_get_boolean(view, "truncated", false))
        buffer_printf(
            out, "[Cut short %s line %" JSON_INTEGER_FORMAT " of %" JSON_INTEGER_FORMAT ". %s]",
            whole_lines ? "after" : "within", (json_int_t)json_get_integer(view, "last_line", 0),
            (json_int_t)json_get_integer(view, "total_lines", 0),
            whole_lines ? "Use view_range to see the lines that follow."
                        : "Use a command to see the rest of that line.");
}

static void describe_edit(struct buffer *out, const json_t *edit)
{
    bool shown = *json_get_string(edit, "text", "");
    buffer_printf(out, "%s was %s.%s", json_get_string(edit, "path", ""),
                  json_get_string(edit, "action", "updated"),
                  shown ? " Around the change it now reads:\n" : "");
    add_numbered_lines(out, edit);
}

static json_t *editor_block(const json_t *call, const struct outcome *outcome)
{
    const json_t *view = outcome_result(outcome, "view");
    json_t *content = json_array();
    AUTO_BUFFER struct buffer text = {0};
    if (json_object_get(view, "image"))
        anthropic_add_image(content, view);
    else if (view)
        describe_view(&text, view);
    else
        describe_edit(&text, outcome_result(outcome, "edit"));
    if (text.length > 0)
        anthropic_add_text(content, json_string(buffer_text(&text)));
    return anthropic_block(call, outcome, "", content);
}

const struct tool tool_anthropic_editor = {.translate = translate_editor, .block = editor_block};
