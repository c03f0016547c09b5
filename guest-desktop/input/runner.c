#include "guest-desktop/input/runner.h"

#include "common/json.h"
#include "common/list.h"
#include "common/slice.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct runner_job {
    TAILQ_ENTRY(runner_job) entry;
    action_fn *action;
    json_t *params;
    void *tag;
    bool cancelled;
    json_t *result;
    struct error err;
};

TAILQ_HEAD(jobs, runner_job);

struct runner {
    const struct runner_ops *ops;
    void *owner;
    size_t backlog;
    struct devices devices;
    pthread_t thread;
    int wake_thread;
    uv_async_t *wake_loop;

    pthread_mutex_t lock; /* guards the rest, and each job's `cancelled` */
    struct jobs waiting, finished;
    struct runner_job *running;
    json_t *copied;
};

static void job_free(struct runner_job *job)
{
    json_decref(job->params);
    json_decref(job->result);
    free(job);
}

static struct runner_job *jobs_take(struct jobs *jobs)
{
    struct runner_job *job = TAILQ_FIRST(jobs);
    if (job)
        TAILQ_REMOVE(jobs, job, entry);
    return job;
}

static void on_x_event(void *owner, XEvent *event)
{
    clipboard_handle(owner, event);
}

static void on_copy(void *owner, json_t *text)
{
    struct runner *runner = owner;
    pthread_mutex_lock(&runner->lock);
    json_replace(&runner->copied, text);
    pthread_mutex_unlock(&runner->lock);
    uv_async_send(runner->wake_loop);
}

static void idle(struct runner *runner)
{
    struct pollfd sources[] = {
        {.fd = runner->wake_thread, .events = POLLIN},
        {.fd = ConnectionNumber(runner->devices.x11.display), .events = POLLIN},
    };
    eventfd_t count;
    poll(sources, ARRAY_SIZE(sources), -1);
    eventfd_read(runner->wake_thread, &count);
}

static void run(struct runner *runner, struct runner_job *job)
{
    struct devices *devices = &runner->devices;
    if (x11_check_not_cancelled(&devices->x11, &job->err))
        job->result = action_run(job->action, devices, job->params, &job->err);

    pthread_mutex_lock(&runner->lock);
    runner->running = NULL;
    TAILQ_INSERT_TAIL(&runner->finished, job, entry);
    pthread_mutex_unlock(&runner->lock);
    uv_async_send(runner->wake_loop);
}

/* With the lock held. */
static void review_running(struct runner *runner)
{
    const struct runner_job *job = runner->running;
    runner->devices.x11.cancelled =
        job && (job->cancelled || (job->action == action_flush && !TAILQ_EMPTY(&runner->waiting)));
}

static void *thread_main(void *argument)
{
    struct runner *runner = argument;
    slice_shorten();
    for (;;) {
        x11_pump(&runner->devices.x11);

        pthread_mutex_lock(&runner->lock);
        struct runner_job *job = runner->running = jobs_take(&runner->waiting);
        review_running(runner);
        pthread_mutex_unlock(&runner->lock);

        if (job)
            run(runner, job);
        else
            idle(runner);
    }
    return NULL;
}

static void on_wake(uv_async_t *handle)
{
    struct runner *runner = handle->data;
    struct jobs finished = TAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&runner->lock);
    TAILQ_CONCAT(&finished, &runner->finished, entry);
    json_auto_t *copied = STEAL(runner->copied);
    pthread_mutex_unlock(&runner->lock);

    struct runner_job *job;
    TAILQ_FOREACH_SAFE(job, &finished, entry) {
        runner->backlog--;
        if (!job->cancelled)
            runner->ops->on_done(runner->owner, job->tag, STEAL(job->result), &job->err);
        job_free(job);
    }
    if (copied)
        runner->ops->on_copy(runner->owner, copied);
}

static bool open_devices(struct runner *runner, const char *display, struct error *err)
{
    struct devices *devices = &runner->devices;
    if (!x11_open(&devices->x11, display, err))
        return false;
    devices->x11.on_event = on_x_event;
    devices->x11.owner = &devices->clipboard;
    keyboard_init(&devices->keyboard, &devices->x11);
    clipboard_init(&devices->clipboard, &devices->x11, on_copy, runner);
    return pointer_init(&devices->pointer, &devices->x11, err);
}

static bool start_thread(struct runner *runner, struct error *err)
{
    runner->wake_thread = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (runner->wake_thread >= 0)
        errno = pthread_create(&runner->thread, NULL, thread_main, runner);
    return (runner->wake_thread >= 0 && errno == 0) ||
           error_errno(err, "cannot start the input thread");
}

struct runner *runner_new(uv_loop_t *loop, const char *display, const struct runner_ops *ops,
                          void *owner, struct error *err)
{
    struct runner *runner = NEW(struct runner);
    runner->ops = ops;
    runner->owner = owner;
    runner->wake_loop = NEW(uv_async_t);
    uv_async_init(loop, runner->wake_loop, on_wake);
    runner->wake_loop->data = runner;
    pthread_mutex_init(&runner->lock, NULL);
    TAILQ_INIT(&runner->waiting);
    TAILQ_INIT(&runner->finished);

    return open_devices(runner, display, err) && start_thread(runner, err) ? runner : NULL;
}

struct runner_job *runner_submit(struct runner *runner, action_fn *action, json_t *params,
                                 void *tag)
{
    struct runner_job *job = NEW(struct runner_job);
    job->action = action;
    job->params = json_incref(params);
    job->tag = tag;
    runner->backlog++;

    pthread_mutex_lock(&runner->lock);
    TAILQ_INSERT_TAIL(&runner->waiting, job, entry);
    review_running(runner);
    pthread_mutex_unlock(&runner->lock);
    eventfd_write(runner->wake_thread, 1);
    return job;
}

void runner_cancel(struct runner *runner, struct runner_job *job)
{
    pthread_mutex_lock(&runner->lock);
    job->cancelled = true;
    review_running(runner);
    pthread_mutex_unlock(&runner->lock);
}

size_t runner_backlog(const struct runner *runner)
{
    return runner->backlog;
}

void runner_watch_clipboard(struct runner *runner, bool watch)
{
    runner->devices.clipboard.watched = watch;
}
