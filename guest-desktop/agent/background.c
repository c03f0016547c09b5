#include "guest-desktop/agent/background.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "common/timer.h"
#include "guest-desktop/agent/command.h"
#include "guest-desktop/agent/waiters.h"

#include <stdio.h>

#define BACKGROUNDS_MAX 64

/* A call of `wait`. */
struct watcher {
    struct background *background;
    struct stream *stream;
    struct timer timeout;
    TAILQ_ENTRY(watcher) in_background;
};

struct background {
    struct backgrounds *backgrounds;
    TAILQ_ENTRY(background) in_all;
    char id[16];
    json_t *summary;
    struct job *job;

    struct buffer out, err;
    bool truncated, exited, timed_out;
    int exit_code;

    struct waiters starters, killers;
    TAILQ_HEAD(, watcher) watchers;
};

void backgrounds_init(struct backgrounds *backgrounds, struct jobs *jobs)
{
    *backgrounds = (struct backgrounds){.jobs = jobs};
    TAILQ_INIT(&backgrounds->all);
}

static json_t *background_status(const struct background *background)
{
    return json_pack("{s:s, s:O, s:b, s:o, s:b, s:b}", "process", background->id, "command",
                     background->summary, "running", !background->exited, "exit_code",
                     background->exited ? json_integer(background->exit_code) : json_null(),
                     "timed_out", background->timed_out, "truncated", background->truncated);
}

static void background_send_output(struct background *background, struct stream *stream)
{
    channel_send(stream, CHANNEL_STDOUT, background->out.data, background->out.length);
    channel_send(stream, CHANNEL_STDERR, background->err.data, background->err.length);
    stream_close(stream, background_status(background));
    buffer_free(&background->out);
    buffer_free(&background->err);
    background->truncated = false;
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
    background_send_output(watcher->background, watcher->stream);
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
    buffer_free(&background->out);
    buffer_free(&background->err);
    free(background);
}

static void on_failed(void *owner, const struct error *err)
{
    struct background *background = owner;
    waiters_fail(&background->starters, err);
    background_free(background);
}

static void on_started(void *owner)
{
    struct background *background = owner;
    waiters_close(&background->starters, json_pack("{s:s}", "process", background->id));
}

static void on_output(void *owner, enum channel channel, const uint8_t *data, size_t size)
{
    struct background *background = owner;
    struct buffer *kept = channel == CHANNEL_STDOUT ? &background->out : &background->err;
    if (kept->length + size > LIMIT_EXEC_OUTPUT) {
        buffer_consume(kept, kept->length + size - LIMIT_EXEC_OUTPUT);
        background->truncated = true;
    }
    buffer_append(kept, data, size);
}

static void on_job_exit(void *owner, int exit_code, bool timed_out)
{
    struct background *background = owner;
    background->exited = true;
    background->exit_code = exit_code;
    background->timed_out = timed_out;
    on_started(background);
    background_answer_watchers(background);
}

static void on_gone(void *owner)
{
    struct background *background = owner;
    waiters_close(&background->killers, background_status(background));
}

static bool backgrounds_make_room(struct backgrounds *backgrounds, struct error *err)
{
    if (backgrounds->count < BACKGROUNDS_MAX)
        return true;
    struct background *background;
    TAILQ_FOREACH(background, &backgrounds->all, in_all) {
        if (background->exited) {
            background_free(background);
            return true;
        }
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
        .on_exit = on_job_exit,
        .on_gone = on_gone,
    };
    struct error err;
    struct background *background = NEW(struct background);
    if (backgrounds_make_room(backgrounds, &err))
        background->job =
            job_start(backgrounds->jobs, JOB_BACKGROUND, head, &OPS, background, &err);
    if (!background->job) {
        free(background);
        stream_fail(stream, &err);
        return;
    }
    background->backgrounds = backgrounds;
    background->summary = command_summary(head);
    snprintf(background->id, sizeof(background->id), "p%u", ++backgrounds->last_number);
    TAILQ_INIT(&background->starters);
    TAILQ_INIT(&background->killers);
    TAILQ_INIT(&background->watchers);
    TAILQ_INSERT_TAIL(&backgrounds->all, background, in_all);
    backgrounds->count++;
    waiters_add(&background->starters, stream);
}

/* The actions of `process` */

static void act_status(struct background *background, struct stream *stream, const json_t *head)
{
    stream_close(stream, background_status(background));
}

static void act_output(struct background *background, struct stream *stream, const json_t *head)
{
    background_send_output(background, stream);
}

static void act_wait(struct background *background, struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {.on_close = on_watcher_close};
    int64_t timeout_ms = json_get_integer(head, "timeout_ms", LIMIT_EXEC_DEFAULT_MS);
    struct watcher *watcher = NEW(struct watcher);
    *watcher = (struct watcher){.background = background, .stream = stream};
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
    if (number == 0) {
        stream_fail(stream, ERROR(ERROR_BAD_REQUEST,
                                  "signal must be KILL, TERM, INT, HUP, QUIT, USR1 or USR2"));
    } else if (number != SIGKILL || job_gone(background->job)) {
        job_signal(background->job, number);
        act_status(background, stream, head);
    } else {
        waiters_add(&background->killers, stream);
        job_kill(background->job);
    }
}

static json_t *backgrounds_list(const struct backgrounds *backgrounds)
{
    json_t *items = json_array();
    const struct background *background;
    TAILQ_FOREACH(background, &backgrounds->all, in_all)
        json_array_append_new(items, background_status(background));
    return json_pack("{s:o}", "items", items);
}

void background_process(struct backgrounds *backgrounds, struct stream *stream, const json_t *head)
{
    static const struct {
        const char *name;
        void (*act)(struct background *background, struct stream *stream, const json_t *head);
    } ACTIONS[] = {
        {"status", act_status},
        {"output", act_output},
        {"wait", act_wait},
        {"kill", act_kill},
    };
    const char *action = json_get_string(head, "action", "status");
    const char *id = json_get_string(head, "process", NULL);
    if (text_equal(action, "list")) {
        stream_close(stream, backgrounds_list(backgrounds));
        return;
    }

    size_t i = 0;
    while (i < ARRAY_SIZE(ACTIONS) && !text_equal(action, ACTIONS[i].name))
        i++;
    struct background *background;
    TAILQ_FOREACH(background, &backgrounds->all, in_all)
        if (text_equal(background->id, id))
            break;

    if (i == ARRAY_SIZE(ACTIONS))
        stream_fail(stream,
                    ERROR(ERROR_BAD_REQUEST, "action must be status, output, wait, kill or list"));
    else if (!id)
        stream_fail(stream, ERROR(ERROR_BAD_REQUEST, "process is required for %s", action));
    else if (!background)
        stream_fail(stream, ERROR(ERROR_NOT_FOUND,
                                  "there is no process \"%.40s\"; the action list shows them", id));
    else
        ACTIONS[i].act(background, stream, head);
}
