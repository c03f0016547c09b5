#include "guest-desktop/agent/foreground.h"

#include "common/json.h"
#include "common/limits.h"

struct foreground {
    struct stream *stream;
    struct job *job;
    size_t *count;
};

static void foreground_free(struct foreground *foreground)
{
    job_release(foreground->job);
    --*foreground->count;
    free(foreground);
}

static void on_failed(void *owner, const struct error *err)
{
    struct foreground *foreground = owner;
    stream_fail(foreground->stream, err);
    foreground_free(foreground);
}

static void on_output(void *owner, enum channel channel, const uint8_t *data, size_t size)
{
    struct foreground *foreground = owner;
    channel_send(foreground->stream, channel, data, size);
    job_pause_output(foreground->job, stream_congested(foreground->stream));
}

static void on_job_drain(void *owner)
{
    struct foreground *foreground = owner;
    stream_resume(foreground->stream);
}

static void on_job_exit(void *owner, int exit_code, bool timed_out)
{
    struct foreground *foreground = owner;
    stream_close(foreground->stream,
                 json_pack("{s:i, s:b}", "exit_code", exit_code, "timed_out", timed_out));
    foreground_free(foreground);
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct foreground *foreground = owner;
    if (!job_take_message(foreground->job, data, size))
        stream_pause(foreground->stream);
}

static void on_stream_drain(void *owner)
{
    struct foreground *foreground = owner;
    job_pause_output(foreground->job, false);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct foreground *foreground = owner;
    job_cancel(foreground->job);
    foreground_free(foreground);
}

static void foreground_start(struct jobs *jobs, enum job_kind kind, size_t *count,
                             struct stream *stream, const struct stream_ops *ops,
                             const json_t *head)
{
    static const struct job_ops JOB_OPS = {
        .on_failed = on_failed,
        .on_output = on_output,
        .on_drain = on_job_drain,
        .on_exit = on_job_exit,
    };
    if (*count >= LIMIT_EXECS) {
        stream_fail(stream,
                    ERROR(ERROR_RATE_LIMITED, "%d %s already; wait for one to end", LIMIT_EXECS,
                          kind == JOB_TERMINAL ? "terminals are open" : "commands are running"));
        return;
    }
    struct error err;
    AUTO_FREE struct foreground *foreground = NEW(struct foreground);
    *foreground = (struct foreground){
        .stream = stream,
        .job = job_start(jobs, kind, head, &JOB_OPS, foreground, &err),
        .count = count,
    };
    if (!foreground->job) {
        stream_fail(stream, &err);
        return;
    }
    ++*count;
    stream_accept(stream, ops, STEAL(foreground));
}

void foreground_exec(struct foregrounds *foregrounds, struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {.on_drain = on_stream_drain, .on_close = on_close};
    foreground_start(foregrounds->jobs, JOB_FOREGROUND, &foregrounds->commands, stream, &OPS, head);
}

void foreground_pty(struct foregrounds *foregrounds, struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {
        .on_message = on_message,
        .message_limit = LIMIT_CALL_JSON + 1,
        .on_drain = on_stream_drain,
        .on_close = on_close,
    };
    foreground_start(foregrounds->jobs, JOB_TERMINAL, &foregrounds->terminals, stream, &OPS, head);
}
