#include "server/daemon/e2b/desktop.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/e2b/desktop_line.h"
#include "server/daemon/e2b/desktop_text.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/process_messages.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/ports/sandbox_host.h"
#include "server/daemon/sessions/worker_call.h"

#include <inttypes.h>

#define IMAGE_MAX (64 * MIB)
/* A launcher that is still running by then has become its program. */
#define LAUNCH_MS 2000
#define NOT_INSTALLED 127

struct command;
/* Makes the next call, or ends the command. `result` is borrowed. */
typedef void step_fn(struct command *command, json_t *result);

struct command {
    struct rpc *rpc;
    struct sessions *sessions;
    struct desktop_line line;
    struct worker_call call;
    step_fn *next;
    struct buffer image;
};

static void command_free(struct command *command)
{
    worker_call_cancel(&command->call);
    desktop_line_clear(&command->line);
    buffer_free(&command->image);
    free(command);
}

static void on_abort(void *owner, const struct error *why)
{
    command_free(owner);
}

static void command_end(struct command *command, const struct error *err)
{
    rpc_end(command->rpc, err);
    command_free(command);
}

/* `text` is its standard output if it succeeds, and otherwise its standard error. */
static void command_exit(struct command *command, int code, const char *text)
{
    if (command->line.in_background)
        rpc_send(command->rpc, process_start_event(command->line.pid));
    if (*text)
        rpc_send(command->rpc, process_data_event(code ? "stderr" : "stdout", text, strlen(text)));
    rpc_send(command->rpc, process_end_event(code, 0));
    command_end(command, NULL);
}

static void succeed(struct command *command, json_t *result)
{
    command_exit(command, 0, "");
}

static void on_answer(void *owner, json_t *body)
{
    struct command *command = owner;
    json_auto_t *result = body;
    struct error err;
    if (outcome_failed(result, &err))
        command_end(command, &err);
    else
        command->next(command, result);
}

/* Steals `params`. On failure the command is over. */
static bool command_call(struct command *command, const char *method, json_t *params, step_fn *next)
{
    struct request *request = rpc_request(command->rpc);
    const struct token *token = request_token(request);
    struct error err;
    struct session *session = sessions_running(command->sessions, token, token->session, &err);
    if (!session) {
        json_decref(params);
        command_end(command, &err);
        return false;
    }
    command->next = next;
    worker_call_start(&command->call, session, token, request_base_url(request), method, params);
    return true;
}

/* Scrolling */

static step_fn scroll_on;

/* A busy Chromium can lose some of several hundred notches that come at once. */
static void await_scrolling(struct command *command, json_t *result)
{
    command_call(command, "wait", json_pack("{ss}", "until", "settled"), scroll_on);
}

/* The line's `dy` is what is left to go. */
static void scroll_on(struct command *command, json_t *result)
{
    json_t *left = json_object_get(command->line.params, "dy");
    json_int_t most = request_limits(rpc_request(command->rpc))->scroll_notches;
    json_int_t notches = MAX(-most, MIN(json_integer_value(left), most));
    json_integer_set(left, json_integer_value(left) - notches);
    command_call(command, "scroll", json_pack("{sI}", "dy", notches),
                 json_integer_value(left) ? await_scrolling : succeed);
}

/* Screenshots */

static void on_image_data(void *owner, const uint8_t *data, size_t size)
{
    struct command *command = owner;
    if (!buffer_append_within(&command->image, data, size, IMAGE_MAX))
        command_end(command, ERROR(ERROR_TOO_LARGE, "the screenshot is over 64 MiB"));
}

static void write_image(struct command *command, json_t *result)
{
    json_t *params = json_pack("{ss sI}", "path", command->line.subject, "size",
                               (json_int_t)command->image.length);
    if (!command_call(command, "file_put", params, succeed))
        return;
    stream_write(command->call.stream, command->image.data, command->image.length);
    stream_end(command->call.stream);
}

/* Programs */

static void focus_address_bar(struct command *command, json_t *result)
{
    command_call(command, "key", json_pack("{ss}", "keys", "ctrl+l"), succeed);
}

static void check_launcher(struct command *command, json_t *result)
{
    int64_t code = json_get_integer(result, "exit_code", 0);
    const char *page = command->line.subject;
    AUTO_FREE char *said = xstrdup(json_get_string(result, "stderr", ""));
    if (code == 0)
        command_call(command, "wait", json_pack("{ss}", "until", "settled"), succeed);
    else if (code == NOT_INSTALLED && page)
        command_call(command, "tab_open", json_pack("{ss*}", "url", *page ? page : NULL),
                     *page ? succeed : focus_address_bar);
    else
        command_end(command,
                    ERROR(ERROR_BAD_REQUEST, "nothing was opened (exit status %" PRId64 "): %.400s",
                          code,
                          *said ? text_trim(said, "\n") : "no program of the image takes it"));
}

static void await_launcher(struct command *command, json_t *result)
{
    command_call(command, "process",
                 json_pack("{ss ss si}", "process", json_get_string(result, "process", ""),
                           "action", "wait", "timeout_ms", LAUNCH_MS),
                 check_launcher);
}

/* Windows */

static bool is_sought(const json_t *window, enum desktop_action action, const char *subject)
{
    AUTO_FREE char *id = xasprintf("%" PRId64, json_get_integer(window, "id", 0));
    if (action == DESKTOP_TITLE)
        return text_equal(id, subject);
    if (action == DESKTOP_FOCUS)
        return json_get_boolean(window, "focused", false);
    return json_get_boolean(window, "visible", false) &&
           strcasestr(json_get_string(window, "class", ""), subject);
}

static void print_sought(struct buffer *out, const json_t *windows, enum desktop_action action,
                         const char *subject)
{
    size_t index;
    const json_t *window;
    json_array_foreach(json_object_get(windows, "items"), index, window) {
        if (!is_sought(window, action, subject))
            continue;
        if (action == DESKTOP_TITLE)
            buffer_printf(out, "%s\n", json_get_string(window, "title", ""));
        else
            buffer_printf(out, "%" PRId64 "\n", json_get_integer(window, "id", 0));
    }
}

static void print_windows(struct command *command, json_t *result)
{
    const struct desktop_line *line = &command->line;
    AUTO_BUFFER struct buffer out = {0};
    print_sought(&out, result, line->action, line->subject);
    if (!out.length && line->action == DESKTOP_SEARCH && desktop_is_browser(line->subject))
        print_sought(&out, result, DESKTOP_SEARCH, "chromium");
    command_exit(command, !out.length,
                 out.length ? buffer_text(&out) : "there is no such window\n");
}

/* Only the window manager lists windows, and xfdesktop is the last part to start. */
static void check_ready(struct command *command, json_t *result)
{
    AUTO_BUFFER struct buffer out = {0};
    print_sought(&out, result, DESKTOP_SEARCH, "xfdesktop");
    command_exit(command, !out.length, "");
}

/* The stream */

static void print_stream(struct command *command, json_t *result)
{
    bool running = json_get_boolean(result, "running", false);
    command_exit(command, !running, running ? TEXT_OF(DESKTOP_STREAM_PID) "\n" : "");
}

static void print_sockets(struct command *command, json_t *result)
{
    const char *sockets = json_get_string(result, "stdout", "");
    command_exit(command, !*sockets, sockets);
}

/* The image has `ss` in place of `netstat`. */
static void print_listeners(struct command *command, json_t *result)
{
    const char *sought = command->line.subject;
    AUTO_FREE char *port = xasprintf("%" PRId64, json_get_integer(result, "port", -1));
    AUTO_FREE char *row = xasprintf("tcp 0 0 0.0.0.0:%s 0.0.0.0:* LISTEN\n", port);
    if (text_equal(port, sought))
        command_exit(command, 0, row);
    else
        command_call(command, "exec",
                     json_pack("{so}", "command", json_sprintf("ss -tuln | grep ':%s '", sought)),
                     print_sockets);
}

static void on_stream_stopped(struct request *request, json_t *result, json_t *context)
{
    e2b_respond(request, 200, json_object());
}

bool e2b_desktop_signal(struct e2b *e2b, struct request *request, const json_t *process)
{
    if (json_get_integer(process, "pid", 0) != DESKTOP_STREAM_PID)
        return false;
    struct session *session = e2b_session(e2b, request);
    if (session)
        e2b_call(session, request, "view_share", json_pack("{sb}", "running", false),
                 on_stream_stopped, NULL);
    return true;
}

/* Starting */

static void make_call(struct command *command, json_t *result)
{
    static step_fn *const AFTERWARDS[] = {
        [DESKTOP_NOTHING] = succeed,        [DESKTOP_TYPE] = succeed,
        [DESKTOP_SCREENSHOT] = write_image, [DESKTOP_NEW_TAB] = focus_address_bar,
        [DESKTOP_LAUNCH] = await_launcher,  [DESKTOP_READY] = check_ready,
        [DESKTOP_FOCUS] = print_windows,    [DESKTOP_SEARCH] = print_windows,
        [DESKTOP_TITLE] = print_windows,    [DESKTOP_STREAM] = succeed,
        [DESKTOP_STREAMING] = print_stream, [DESKTOP_LISTENING] = print_listeners,
    };
    const struct desktop_line *line = &command->line;
    command->call.on_data = line->action == DESKTOP_SCREENSHOT ? on_image_data : NULL;
    command_call(command, line->method, json_incref(line->params), AFTERWARDS[line->action]);
}

static void type_chunk(struct command *command, struct session *session)
{
    json_t *params = command->line.params;
    struct desktop_chunk chunk;
    struct error err;
    if (!desktop_text_join(&session->unfinished_text, json_get_string(params, "text", ""),
                           session->record.secrets, &chunk, &err)) {
        command_end(command, &err);
        return;
    }
    AUTO_FREE char *text = chunk.text;
    json_object_set_new(params, "text", json_string(text));
    if (!text)
        succeed(command, NULL);
    else if (chunk.erase)
        command_call(command, "key",
                     json_pack("{ss sI}", "keys", "BackSpace", "repeat", (json_int_t)chunk.erase),
                     make_call);
    else
        make_call(command, NULL);
}

/* The SDKs run `/bin/bash -l -c LINE`. NULL for any other program, and for a line that is for a
 * terminal or for root. */
static const char *line_of(const json_t *exec)
{
    const json_t *argv = json_object_get(exec, "argv");
    const char *line = json_string_value(json_array_get(argv, 3));
    json_auto_t *usual = json_pack("[ssss]", "/bin/bash", "-l", "-c", line);
    bool is_ours = json_equal(argv, usual) && !json_get_boolean(exec, "terminal", false) &&
                   text_equal(json_get_string(exec, "user", "user"), "user");
    return is_ours ? line : NULL;
}

/* A program may run an X server of its own, and drive that with xdotool. */
static bool has_other_display(const struct session *session, const json_t *exec)
{
    const char *display = json_get_string(json_object_get(exec, "env"), "DISPLAY",
                                          json_get_string(session->record.e2b, "display", ":0"));
    return !text_equal(display, ":0") && !text_equal(display, ":0.0");
}

bool e2b_desktop_start(struct rpc *rpc, struct session *session, const json_t *exec)
{
    static const struct rpc_ops OPS = {.on_abort = on_abort};
    const char *text = line_of(exec);
    struct desktop_line line;
    if (!text || !desktop_line_parse(&line, text))
        return false;
    if (line.method && has_other_display(session, exec)) {
        desktop_line_clear(&line);
        return false;
    }
    struct command *command = NEW(struct command);
    *command = (struct command){rpc, session->sessions, line, {on_answer, command}};
    rpc_watch(rpc, &OPS, command);
    /* The SDK takes a background command's start for its success, so that is sent last. */
    if (!line.in_background) {
        rpc_send(rpc, process_start_event(line.pid));
        rpc_keep_alive(rpc, process_keepalive_event());
    }
    if (line.action == DESKTOP_LAUNCH) {
        json_object_set(line.params, "cwd", json_object_get(exec, "cwd"));
        json_object_set(line.params, "env", json_object_get(exec, "env"));
    }
    if (line.action != DESKTOP_TYPE)
        json_replace(&session->unfinished_text, NULL);

    struct error err;
    if (!line.method)
        command_end(command, &line.refusal);
    else if (line.action == DESKTOP_STREAM &&
             !sandbox_host_is_usable(session->sessions, request_base_url(rpc_request(rpc)), &err))
        command_end(command, &err);
    else if (line.action == DESKTOP_TYPE)
        type_chunk(command, session);
    else if (line.action == DESKTOP_SCROLL)
        scroll_on(command, NULL);
    else
        make_call(command, NULL);
    return true;
}
