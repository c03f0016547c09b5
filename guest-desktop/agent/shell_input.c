#include "guest-desktop/agent/shell_input.h"

#include <string.h>

/* The descriptors move clear of those that scripts use, and a command runs with them closed, so
 * that bash restores them whatever it does. The shell's own output, such as prompts, goes nowhere.
 */
const char SHELL_LAUNCHER[] = "exec -a bash /bin/bash --norc --noediting -i"
                              " 251<&3 252>&1 253>&2 254>&4 <&4 3<&- 4<&- >/dev/null 2>&1";

/* __deskbox_stop leaves the command as Ctrl+C would. A failure under `set -e` takes that way out
 * too, so that it ends the command and not the shell. */
const char SHELL_SETUP[] =
    "set +H +o history -E; shopt -s execfail; unset HISTFILE MAILCHECK\n"
    "__deskbox_status() { \\builtin return \"$1\"; }\n"
    "__deskbox_stop() { \\builtin set +e; [[ ${FUNCNAME[-1]} == source ]] || \\builtin return 0;"
    " __deskbox_stopped=$1; \\builtin trap - INT; \\builtin kill -INT $$; }\n"
    "__deskbox_fail() { [[ $- != *e* || $BASHPID != $$ ]] || __deskbox_stop \"$1\"; }\n"
    "trap '{ __deskbox_stop 130; } 2>/dev/null' URG\n"
    "trap '{ __deskbox_fail $?; } 2>/dev/null' ERR\n";

static void append_quoted(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            buffer_append_text(out, "'\\''");
        else
            buffer_put_u8(out, (uint8_t)*text);
    }
}

void shell_input_export(struct buffer *out, json_t *variables, json_t *exported)
{
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value) {
        if (!json_is_string(value) || json_equal(value, json_object_get(exported, name)))
            continue;
        json_object_set(exported, name, value);
        buffer_append_text(out, "\\builtin export '");
        append_quoted(out, name);
        buffer_put_u8(out, '=');
        append_quoted(out, json_string_value(value));
        buffer_append_text(out, "'\n");
    }
}

/* The report has lines of its own, since an interrupt abandons the rest of a line. After a command
 * that leaves "$( open, bash 5.2 corrupts its memory at the next quote that it parses. A syntax
 * error puts its parser right, so one comes before any quote, here or in the traps. */
void shell_input_run(struct buffer *out, int last_status)
{
    buffer_printf(out,
                  "__deskbox_status %d && :; \\builtin source /proc/self/fd/250"
                  " </dev/null 250<&251 >&252 2>&253 251<&- 252>&- 253>&- 254>&-\n"
                  "__deskbox_code=$?; \\builtin set +e\n"
                  ")\n"
                  "\\builtin printf '%%s %%s\\0' \"${__deskbox_stopped:-$__deskbox_code}\""
                  " \"${PWD-}\" >&254; __deskbox_stopped=\n",
                  last_status);
}

json_t *shell_input_take_report(struct buffer *heard)
{
    const char *text = buffer_text(heard);
    size_t length = strlen(text);
    if (length == heard->length)
        return NULL;
    char *rest;
    int status = (int)(strtol(text, &rest, 10) & 0xff);
    json_t *report = json_pack("{s:i, s:o}", "exit_code", status, "cwd",
                               json_escaped_text(rest + (*rest == ' ')));
    buffer_consume(heard, length + 1);
    return report;
}
