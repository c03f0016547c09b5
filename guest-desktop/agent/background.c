#include "guest-desktop/agent/background.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "common/timer.h"
#include "guest-desktop/agent/command.h"
#include "guest-desktop/agent/followers.h"
#include "guest-desktop/agent/waiters.h"

#include <stdio.h>

#define BACKGROUNDS_MAX 128
#define QUEUED_INPUT_MAX (16 * MIB)

/* A call of `wait`. */
struct watcher {
    struct background *background;
    struct stream *stream;
    bool as_text;
    struct timer timeout;
    TAILQ_ENTRY(watcher) in_background;
};

/* A call of `input`, until its bytes have come. */
struct writer {
    struct backgrounds *backgrounds;
    struct stream *stream;
    json_t *head;
};

struct background {
    struct backgrounds *backgrounds;
    TAILQ_ENTRY(background) in_all;
    char id[16];
    json_t *summary, *tag;
    json_t *details; /* what it was started with, until it exits */
    bool terminal, as_root;
    bool private; /* it was started in a private takeover */
    struct job *job;

    struct buffer out, err;
    bool truncated, exited, timed_out;
    bool followed_to_end;
    int exit_code;

    struct waiters starters, writers;
    struct waiters killers, stoppers; /* they wait for all of it to die, or for its own process */
    struct followers followers;
    TAILQ_HEAD(, watcher) watchers;
};

void backgrounds_init(struct backgrounds *backgrounds, struct jobs *jobs)
{
    *backgrounds = (struct backgrounds){.jobs = jobs};
    TAILQ_INIT(&backgrounds->all);
}

static json_t *background_status(const void *owner)
{
    const struct background *background = owner;
    int signal = background->exited ? job_exit_signal(background->job) : 0;
    return json_pack("{s:s, s:i, s:O, s:O*, s:b, s:b, s:o, s:o*, s:b, s:b}", "process",
                     background->id, "pid", job_pid(background->job), "command",
                     background->summary, "tag", background->tag, "terminal", background->terminal,
                     "running", !background->exited, "exit_code",
                     background->exited ? json_integer(background->exit_code) : json_null(),
                     "signal", signal ? json_integer(signal) : NULL, "timed_out",
                     background->timed_out, "truncated", background->truncated);
}

static void send_kept(struct stream *stream, enum channel channel, struct buffer *kept,
                      bool whole_characters)
{
    size_t size = whole_characters ? text_whole_characters(kept->data, kept->length) : kept->length;
    channel_send(stream, channel, kept->data, size);
    buffer_consume(kept, size);
    if (kept->length == 0)
        buffer_free(kept);
}

static bool wants_text(const json_t *head)
{
    return !text_equal(json_get_string(head, "encoding", NULL), "base64");
}

/* Sends the output that nobody has taken. As text, half a character waits for its other half. */
static void background_send_output(struct background *background, struct stream *stream,
                                   bool as_text)
{
    send_kept(stream, CHANNEL_STDOUT, &background->out, as_text && !background->exited);
    send_kept(stream, CHANNEL_STDERR, &background->err, as_text && !background->exited);
    background->truncated = false;
}

static void background_answer_with_output(struct background *background, struct stream *stream,
                                          bool as_text)
{
    json_t *status = background_status(background);
    background_send_output(background, stream, as_text);
    stream_close(stream, status);
}

/* Waiting */

static void on_watcher_close(void *owner, json_t *result, const struct error *err)
{
    struct watcher *watcher = owner;
    TAILQ_REMOVE(&watcher->background->watchers, watcher, in_background);
    timer_free(&watcher->timeout);
    free(watcher);
}

static void watcher_answer(void *owner)
{
    struct watcher *watcher = owner;
    background_answer_with_output(watcher->background, watcher->stream, watcher->as_text);
    on_watcher_close(watcher, NULL, NULL);
}

static void background_answer_watchers(struct background *background)
{
    struct watcher *watcher;
    TAILQ_FOREACH_SAFE(watcher, &background->watchers, in_background)
        watcher_answer(watcher);
}

/* The job */

static void background_free(struct background *background)
{
    background_answer_watchers(background);
    waiters_close(&background->killers, background_status(background));
    TAILQ_REMOVE(&background->backgrounds->all, background, in_all);
    background->backgrounds->count--;
    job_release(background->job);
    json_decref(background->summary);
    json_decref(background->tag);
    json_decref(background->details);
    buffer_free(&background->out);
    buffer_free(&background->err);
    free(background);
}

static void on_failed(void *owner, const struct error *err)
{
    struct background *background = owner;
    waiters_fail(&background->starters, err);
    waiters_fail(&background->writers, err);
    waiters_fail(&background->stoppers, err);
    followers_close(&background->followers, err);
    background_free(background);
}

static void on_started(void *owner)
{
    struct background *background = owner;
    waiters_close(&background->starters, json_pack("{s:s, s:i}", "process", background->id, "pid",
                                                   job_pid(background->job)));
    followers_announce(&background->followers);
}

static void on_output(void *owner, enum channel channel, const uint8_t *data, size_t size)
{
    struct background *background = owner;
    if (followers_send(&background->followers, channel, data, size))
        return;
    struct buffer *kept = channel == CHANNEL_STDOUT ? &background->out : &background->err;
    if (kept->length + size > LIMIT_EXEC_OUTPUT) {
        buffer_consume(kept, kept->length + size - LIMIT_EXEC_OUTPUT);
        background->truncated = true;
    }
    buffer_append(kept, data, size);
}

static void on_job_drain(void *owner)
{
    struct background *background = owner;
    if (job_lost_input(background->job))
        waiters_fail(&background->writers,
                     ERROR(ERROR_BAD_REQUEST, "the command has closed its standard input"));
    waiters_close(&background->writers, background_status(background));
    followers_resume(&background->followers);
}

static void on_job_exit(void *owner, int exit_code, bool timed_out)
{
    struct background *background = owner;
    background->exited = true;
    background->exit_code = exit_code;
    background->timed_out = timed_out;
    background->followed_to_end = !TAILQ_EMPTY(&background->followers.all);
    json_replace(&background->details, NULL);
    on_started(background);
    followers_close(&background->followers, NULL);
    waiters_close(&background->stoppers, background_status(background));
    waiters_fail(&background->writers,
                 ERROR(ERROR_BAD_REQUEST, "the command ended before it had read its input"));
    background_answer_watchers(background);
}

static void on_gone(void *owner)
{
    struct background *background = owner;
    waiters_close(&background->killers, background_status(background));
}

void backgrounds_forget_private(struct backgrounds *backgrounds)
{
    struct background *background;
    TAILQ_FOREACH_SAFE(background, &backgrounds->all, in_all) {
        if (!background->private)
            continue;
        /* Nobody could type to it again. */
        if (background->terminal)
            job_kill(background->job);
        job_close_input(background->job);
        on_failed(background, ERROR(ERROR_CANCELLED, "control was handed back"));
    }
}

/* A command whose end somebody has seen is forgotten first. */
static bool backgrounds_make_room(struct backgrounds *backgrounds, struct error *err)
{
    if (backgrounds->count < BACKGROUNDS_MAX)
        return true;
    struct background *background, *oldest = NULL;
    TAILQ_FOREACH(background, &backgrounds->all, in_all) {
        if (background->followed_to_end)
            break;
        if (background->exited && !oldest)
            oldest = background;
    }
    if (background || oldest) {
        background_free(background ? background : oldest);
        return true;
    }
    return error_set(err, ERROR_RATE_LIMITED,
                     "%d commands are running in the background already; kill one",
                     BACKGROUNDS_MAX);
}

void background_exec(struct backgrounds *backgrounds, struct stream *stream, const json_t *head)
{
    static const struct job_ops OPS = {
        .on_failed = on_failed,
        .on_started = on_started,
        .on_output = on_output,
        .on_drain = on_job_drain,
        .on_exit = on_job_exit,
        .on_gone = on_gone,
    };
    struct error err;
    struct background *background = NEW(struct background);
    background->terminal = json_get_boolean(head, "terminal", false);
    if (backgrounds_make_room(backgrounds, &err))
        background->job =
            job_start(backgrounds->jobs, background->terminal ? JOB_TERMINAL : JOB_BACKGROUND, head,
                      &OPS, background, &err);
    if (!background->job) {
        free(background);
        stream_fail(stream, &err);
        return;
    }
    background->backgrounds = backgrounds;
    background->summary = command_summary(head);
    background->tag = json_incref(json_object_get(head, "tag"));
    background->details =
        json_pack("{s:O*, s:O*, s:O*, s:O*}", "command", json_object_get(head, "command"), "argv",
                  json_object_get(head, "argv"), "cwd", json_object_get(head, "cwd"), "env",
                  json_object_get(head, "own_env"));
    background->as_root = text_equal(json_get_string(head, "user", NULL), "root");
    background->private = json_get_boolean(head, "private", false);
    background->followers = (struct followers){background->job, background_status, background};
    snprintf(background->id, sizeof(background->id), "p%u", ++backgrounds->last_number);
    TAILQ_INIT(&background->starters);
    TAILQ_INIT(&background->writers);
    TAILQ_INIT(&background->killers);
    TAILQ_INIT(&background->stoppers);
    TAILQ_INIT(&background->followers.all);
    TAILQ_INIT(&background->watchers);
    TAILQ_INSERT_TAIL(&backgrounds->all, background, in_all);
    backgrounds->count++;
    const char *input = json_get_string(head, "stdin", "");
    job_write(background->job, input, strlen(input));
    if (json_get_boolean(head, "follow", false))
        followers_add(&background->followers, stream, false);
    else
        waiters_add(&background->starters, stream);
}

/* The actions of `process` */

static void act_status(struct background *background, struct stream *stream, const json_t *head)
{
    stream_close(stream, background_status(background));
}

static void act_output(struct background *background, struct stream *stream, const json_t *head)
{
    background_answer_with_output(background, stream, wants_text(head));
}

static void act_wait(struct background *background, struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {.on_close = on_watcher_close};
    int64_t timeout_ms = json_get_integer(head, "timeout_ms", LIMIT_EXEC_DEFAULT_MS);
    struct watcher *watcher = NEW(struct watcher);
    *watcher = (struct watcher){background, stream, wants_text(head)};
    TAILQ_INSERT_TAIL(&background->watchers, watcher, in_background);
    stream_accept(stream, &OPS, watcher);
    timer_init(&watcher->timeout, background->backgrounds->jobs->loop, watcher_answer, watcher);
    timer_start(&watcher->timeout, background->exited ? 0 : (uint64_t)MAX(timeout_ms, 0));
}

/* "TERM", "SIGTERM" or "term". 0 if it is none that a caller may send. */
static int signal_named(const char *name)
{
    static const int NUMBERS[] = {SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    if (strncasecmp(name, "SIG", 3) == 0)
        name += 3;
    for (size_t i = 0; i < ARRAY_SIZE(NUMBERS); i++)
        if (strcasecmp(name, sigabbrev_np(NUMBERS[i])) == 0)
            return NUMBERS[i];
    return 0;
}

static void act_kill(struct background *background, struct stream *stream, const json_t *head)
{
    int number = signal_named(json_get_string(head, "signal", "KILL"));
    const char *scope = json_get_string(head, "scope", "tree");
    if (number == 0) {
        stream_fail(stream, ERROR(ERROR_BAD_REQUEST,
                                  "signal must be KILL, TERM, INT, HUP, QUIT, USR1 or USR2"));
    } else if (!text_equal(scope, "tree")) {
        job_signal_own(background->job, number, text_equal(scope, "group"));
        if (number == SIGKILL && !background->exited)
            waiters_add(&background->stoppers, stream);
        else
            act_status(background, stream, head);
    } else if (number != SIGKILL || job_gone(background->job)) {
        job_signal(background->job, number);
        act_status(background, stream, head);
    } else {
        waiters_add(&background->killers, stream);
        job_kill(background->job);
    }
}

static void background_follow(struct background *background, struct stream *stream, bool types)
{
    followers_add(&background->followers, stream, types);
    followers_announce(&background->followers);
    background_send_output(background, stream, false);
    if (background->exited)
        followers_close(&background->followers, NULL);
}

static void act_follow(struct background *background, struct stream *stream, const json_t *head)
{
    background_follow(background, stream, false);
}

static void act_attach(struct background *background, struct stream *stream, const json_t *head)
{
    if (json_object_get(head, "cols") && json_object_get(head, "rows"))
        job_resize(background->job, head);
    background_follow(background, stream, true);
}

static void act_resize(struct background *background, struct stream *stream, const json_t *head)
{
    job_resize(background->job, head);
    act_status(background, stream, head);
}

static bool background_has_started(const struct background *background)
{
    return job_pid(background->job) > 0 || background->exited;
}

/* A pid or a tag names only a command that still runs, as either may come again. Of several with
 * one tag, it is the oldest. */
static struct background *backgrounds_find(const struct backgrounds *backgrounds,
                                           const json_t *head, struct error *err)
{
    const char *id = json_get_string(head, "process", NULL);
    const char *tag = json_get_string(head, "tag", NULL);
    int64_t pid = json_get_integer(head, "pid", 0);
    struct background *background;
    TAILQ_FOREACH(background, &backgrounds->all, in_all) {
        bool named =
            pid == job_pid(background->job) || text_equal(tag, json_string_value(background->tag));
        if (background_has_started(background) &&
            (text_equal(background->id, id) || (named && !background->exited)))
            return background;
    }
    if (id)
        error_set(err, ERROR_NOT_FOUND, "there is no process \"%.40s\"; the action list shows them",
                  id);
    else if (tag)
        error_set(err, ERROR_NOT_FOUND, "no running command has the tag \"%.100s\"", tag);
    else if (pid)
        error_set(err, ERROR_NOT_FOUND, "no running command has the pid %lld", (long long)pid);
    else
        error_set(err, ERROR_BAD_REQUEST, "process is required for %s",
                  json_get_string(head, "action", "status"));
    return NULL;
}

/* Whoever types to root's command is root. And a terminal's echo goes to its followers, also while
 * the command is frozen. */
static bool background_allows_input(const struct background *background, const json_t *head,
                                    struct error *err)
{
    if (json_get_boolean(head, "private", false) && !background->private &&
        job_shows_input(background->job))
        return error_set(err, ERROR_WRONG_STATE,
                         "that terminal would show the agent what is typed; in a private takeover "
                         "it takes input only at a prompt for a password");
    return !background->as_root || json_get_boolean(head, "may_be_root", false) ||
           error_set(err, ERROR_FORBIDDEN,
                     "that command runs as root, so input to it is for admins, unless the policy "
                     "has \"sudo\": true");
}

static bool background_take_input(struct background *background, const json_t *head,
                                  const uint8_t *data, size_t size, struct error *err)
{
    struct job *job = background->job;
    bool closes = json_get_boolean(head, "close", false);
    if (!background_allows_input(background, head, err))
        return false;
    if (closes && background->terminal)
        return error_set(err, ERROR_BAD_REQUEST,
                         "a terminal's input cannot be closed; send Ctrl+D, the byte 4");
    if (size > 0 && background->exited)
        return error_set(err, ERROR_BAD_REQUEST, "the command has ended, and its input with it");
    if (size > 0 && !job_takes_input(job))
        return error_set(
            err, ERROR_BAD_REQUEST,
            "the command's standard input is closed, or was not kept open at its start");
    if (job_queued_input(job) + size > QUEUED_INPUT_MAX)
        return error_set(err, ERROR_RATE_LIMITED,
                         "%d MiB of input wait for the command to read them",
                         (int)(job_queued_input(job) / MIB));
    job_write(job, data, size);
    if (closes)
        job_close_input(job);
    return size == 0 || !job_lost_input(job) ||
           error_set(err, ERROR_BAD_REQUEST, "the command has closed its standard input");
}

static void on_writer_close(void *owner, json_t *result, const struct error *err)
{
    struct writer *writer = owner;
    json_decref(writer->head);
    free(writer);
}

static void on_writer_message(void *owner, const uint8_t *data, size_t size)
{
    struct writer *writer = owner;
    struct error err;
    struct background *background = backgrounds_find(writer->backgrounds, writer->head, &err);
    if (!background || !background_take_input(background, writer->head, data, size, &err))
        stream_fail(writer->stream, &err);
    else if (size > 0 && job_queued_input(background->job) > 0)
        waiters_add(&background->writers, writer->stream);
    else
        act_status(background, writer->stream, writer->head);
    on_writer_close(writer, NULL, NULL);
}

static void act_input(struct background *background, struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {.on_message = on_writer_message,
                                          .message_limit = LIMIT_CALL_JSON,
                                          .on_close = on_writer_close};
    struct writer *writer = NEW(struct writer);
    *writer = (struct writer){background->backgrounds, stream, json_deep_copy(head)};
    stream_accept(stream, &OPS, writer);
}

static json_t *backgrounds_list(const struct backgrounds *backgrounds, bool with_details)
{
    json_t *items = json_array();
    const struct background *background;
    TAILQ_FOREACH(background, &backgrounds->all, in_all) {
        if (!background_has_started(background) || (with_details && background->exited))
            continue;
        json_t *status = background_status(background);
        if (with_details)
            json_object_update(status, background->details);
        json_array_append_new(items, status);
    }
    return json_pack("{s:o}", "items", items);
}

void background_process(struct backgrounds *backgrounds, struct stream *stream, const json_t *head)
{
    static const struct {
        const char *name;
        void (*act)(struct background *background, struct stream *stream, const json_t *head);
        bool needs_terminal;
    } ACTIONS[] = {
        {"status", act_status},       {"output", act_output},       {"wait", act_wait},
        {"kill", act_kill},           {"follow", act_follow},       {"input", act_input},
        {"resize", act_resize, true}, {"attach", act_attach, true},
    };
    const char *action = json_get_string(head, "action", "status");
    if (text_equal(action, "list")) {
        stream_close(stream,
                     backgrounds_list(backgrounds, json_get_boolean(head, "details", false)));
        return;
    }

    size_t i = 0;
    while (i < ARRAY_SIZE(ACTIONS) && !text_equal(action, ACTIONS[i].name))
        i++;
    struct error err;
    struct background *background = backgrounds_find(backgrounds, head, &err);
    if (i == ARRAY_SIZE(ACTIONS))
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "the guest has no action \"%.40s\"", action));
    else if (!background ||
             (ACTIONS[i].act == act_attach && !background_allows_input(background, head, &err)))
        stream_fail(stream, &err);
    else if (ACTIONS[i].needs_terminal && !background->terminal)
        stream_fail(stream, ERROR(ERROR_BAD_REQUEST, "that command has no terminal"));
    else
        ACTIONS[i].act(background, stream, head);
}
