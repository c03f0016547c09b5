#include "guest-desktop/agent/watches.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "common/timer.h"
#include "guest-desktop/agent/notifier.h"
#include "guest-desktop/agent/path.h"
#include "guest-desktop/agent/pipe.h"
#include "guest-desktop/agent/task.h"

#include <errno.h>
#include <sys/inotify.h>

#define QUEUE_BYTES_MAX (3 * MIB)
/* A burst of changes makes one answer, and so one event in the replay. */
#define GATHER_MS 20
#define ABANDONED_MS 300000

struct watch {
    struct watches *watches; /* NULL once closed */
    char *id;
    const struct account *account;
    bool persons;
    uint64_t read_ms;
    struct pipe *inotify;

    /* What a task works on. The loop touches it only between tasks. */
    bool working, failed;
    struct notifier notifier;
    struct buffer events;
    struct error failure;

    json_t *queue;
    size_t queue_bytes;
    bool ended;
    struct error end;
    struct stream *waiter; /* the op that opens it, or that reads it */
    bool opening;
    struct timer timer;
    TAILQ_ENTRY(watch) in_watches;
};

/* Lets go of what is no longer needed, once no task has it. */
static void watch_release(struct watch *watch)
{
    if (watch->working)
        return;
    if (watch->ended && watch->inotify)
        pipe_free(STEAL(watch->inotify));
    if (watch->watches)
        return;
    notifier_free(&watch->notifier);
    buffer_free(&watch->events);
    json_decref(watch->queue);
    free(watch->id);
    free(watch);
}

static void watch_close(struct watch *watch, const struct error *why)
{
    stream_fail(STEAL(watch->waiter), why);
    TAILQ_REMOVE(&watch->watches->all, watch, in_watches);
    watch->watches = NULL;
    watch->ended = true;
    timer_free(&watch->timer);
    watch_release(watch);
}

static void watch_answer(void *owner)
{
    struct watch *watch = owner;
    timer_stop(&watch->timer);
    if (!watch->waiter)
        return;
    watch->read_ms = uv_now(watch->watches->loop);
    if (watch->ended && json_array_size(watch->queue) == 0) {
        stream_fail(STEAL(watch->waiter), &watch->end);
        return;
    }
    stream_close(STEAL(watch->waiter), json_pack("{so}", "items", watch->queue));
    watch->queue = json_array();
    watch->queue_bytes = 0;
}

static void watch_end(struct watch *watch, const struct error *why)
{
    if (watch->ended)
        return;
    watch->ended = true;
    watch->end = *why;
    watch_answer(watch);
}

static void watch_queue(struct watch *watch, json_t *change)
{
    size_t count = json_array_size(watch->queue);
    if (watch->ended || json_equal(json_array_get(watch->queue, count - 1), change))
        return;
    watch->queue_bytes += json_written_size(change);
    if (count == LIMIT_WATCH_CHANGES || watch->queue_bytes > QUEUE_BYTES_MAX) {
        watch_end(watch, ERROR(ERROR_TOO_LARGE, NOTIFIER_OVERFLOW));
        return;
    }
    json_array_append(watch->queue, change);
    if (count == 0 && watch->waiter)
        timer_start(&watch->timer, GATHER_MS);
}

static void watch_work(void *owner)
{
    struct watch *watch = owner;
    watch->failed = watch->notifier.folders
                        ? !notifier_read(&watch->notifier, &watch->events, &watch->failure)
                        : !notifier_start(&watch->notifier, &watch->failure);
}

static void on_worked(void *owner)
{
    struct watch *watch = owner;
    watch->working = false;
    if (watch->watches && watch->opening && watch->failed) {
        watch_close(watch, &watch->failure);
        return;
    }
    if (watch->opening)
        stream_close(STEAL(watch->waiter), json_pack("{ss}", "watch", watch->id));
    watch->opening = false;
    size_t index;
    json_t *change;
    json_array_foreach(watch->notifier.changes, index, change)
        watch_queue(watch, change);
    json_array_clear(watch->notifier.changes);
    if (watch->failed)
        watch_end(watch, &watch->failure);
    pipe_set_paused(watch->inotify, false);
    watch_release(watch);
}

static void watch_start_task(struct watch *watch)
{
    watch->working = true;
    pipe_set_paused(watch->inotify, true);
    task_run(watch->watches->loop, watch->account, watch_work, on_worked, watch);
}

static void on_events(void *owner, const uint8_t *data, size_t size)
{
    struct watch *watch = owner;
    buffer_append(&watch->events, data, size);
    watch_start_task(watch);
}

static void on_cancelled(void *owner, json_t *result, const struct error *err)
{
    struct watch *watch = owner;
    watch->waiter = NULL;
    if (watch->opening)
        watch_close(watch, err);
}

static const struct stream_ops WAITER_OPS = {.on_close = on_cancelled};

void watches_init(struct watches *watches, uv_loop_t *loop)
{
    *watches = (struct watches){loop};
    TAILQ_INIT(&watches->all);
}

/* A watch outlives its client, so one that has ended or is no longer read gives up its place. */
static bool watches_make_room(struct watches *watches, struct error *err)
{
    size_t count = 0;
    struct watch *watch, *spare = NULL;
    TAILQ_FOREACH(watch, &watches->all, in_watches) {
        count++;
        if (!spare && !watch->waiter &&
            (watch->ended || uv_now(watches->loop) - watch->read_ms > ABANDONED_MS))
            spare = watch;
    }
    if (count < LIMIT_WATCHES)
        return true;
    if (spare)
        watch_close(spare, NULL);
    return spare || error_set(err, ERROR_RATE_LIMITED, "%d folders are being watched; close one",
                              LIMIT_WATCHES);
}

void watches_open(struct watches *watches, struct stream *stream, const json_t *head)
{
    static const struct pipe_ops OPS = {.on_data = on_events};
    struct error err;
    AUTO_FREE char *path = path_from_head(head, &err);
    if (!path || !watches_make_room(watches, &err)) {
        stream_fail(stream, &err);
        return;
    }
    int fd = inotify_init1(IN_CLOEXEC);
    if (fd < 0) {
        stream_fail(stream,
                    ERROR(ERROR_RATE_LIMITED, "cannot watch: %s (fs.inotify.max_user_instances)",
                          strerror(errno)));
        return;
    }
    struct watch *watch = NEW(struct watch);
    *watch = (struct watch){
        .watches = watches,
        .id = xstrdup(json_get_string(head, "watch", "")),
        .account = path_account(head),
        .persons = watches->taken_over,
        .read_ms = uv_now(watches->loop),
        .inotify = pipe_new(watches->loop, fd, &OPS, watch),
        .notifier = {fd, STEAL(path), json_get_boolean(head, "recursive", false)},
        .queue = json_array(),
        .waiter = stream,
        .opening = true,
    };
    timer_init(&watch->timer, watches->loop, watch_answer, watch);
    TAILQ_INSERT_TAIL(&watches->all, watch, in_watches);
    stream_accept(stream, &WAITER_OPS, watch);
    watch_start_task(watch);
}

/* NULL once the stream has been told. */
static struct watch *watches_find(struct watches *watches, struct stream *stream,
                                  const json_t *head)
{
    const char *id = json_get_string(head, "watch", "");
    struct watch *watch;
    TAILQ_FOREACH(watch, &watches->all, in_watches)
        if (text_equal(watch->id, id) && !watch->opening)
            return watch;
    stream_fail(stream, ERROR(ERROR_NOT_FOUND, "there is no watch \"%.60s\"", id));
    return NULL;
}

void watches_read(struct watches *watches, struct stream *stream, const json_t *head)
{
    struct watch *watch = watches_find(watches, stream, head);
    if (!watch)
        return;
    if (watch->account == &account_root && !json_get_boolean(head, "may_be_root", false)) {
        stream_fail(stream, ERROR(ERROR_FORBIDDEN, "that watch is root's, and is read only by "
                                                   "those who may read files as root"));
        return;
    }
    if (watch->waiter) {
        stream_fail(stream, ERROR(ERROR_CONFLICT, "another call is reading this watch"));
        return;
    }
    TAILQ_REMOVE(&watches->all, watch, in_watches);
    TAILQ_INSERT_TAIL(&watches->all, watch, in_watches);
    watch->waiter = stream;
    watch->read_ms = uv_now(watches->loop);
    stream_accept(stream, &WAITER_OPS, watch);
    bool ready = watch->ended || json_array_size(watch->queue) > 0;
    int64_t wait_ms = ready ? 0 : json_get_integer(head, "timeout_ms", 0);
    /* Even with no wait, what has just happened may still be on its way from the kernel. */
    timer_start(&watch->timer, (uint64_t)MAX(wait_ms, GATHER_MS));
}

void watches_close(struct watches *watches, struct stream *stream, const json_t *head)
{
    struct watch *watch = watches_find(watches, stream, head);
    if (!watch)
        return;
    watch_close(watch, ERROR(ERROR_CANCELLED, "the watch was closed"));
    stream_close(stream, NULL);
}

void watches_set_taken_over(struct watches *watches, bool taken_over)
{
    const struct error *why =
        ERROR(ERROR_CONFLICT, "a person took over, which ended the watch; list the folder and "
                              "watch it again");
    watches->taken_over = taken_over;
    struct watch *watch;
    TAILQ_FOREACH_SAFE(watch, &watches->all, in_watches) {
        if (taken_over ? watch->opening : watch->persons) {
            watch_close(watch, ERROR(ERROR_CANCELLED, "control changed hands"));
        } else if (taken_over) {
            watch_end(watch, why);
            watch_release(watch);
        }
    }
}
