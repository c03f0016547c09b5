#include "server/worker/screen/sync_queue.h"

#include "common/clock.h"

#define SYNC_TIMEOUT_MS 30000

struct mirror_sync {
    struct sync_queue *queue;
    uint64_t request;
    int64_t deadline_ms; /* 0 once it is cut short */
    void (*done)(void *owner, const struct error *err);
    void *owner;
    TAILQ_ENTRY(mirror_sync) in_queue;
};

static void queue_watch_deadline(struct sync_queue *queue)
{
    const struct mirror_sync *first = TAILQ_FIRST(&queue->syncs);
    if (first)
        timer_start(&queue->deadline, (uint64_t)MAX(first->deadline_ms - clock_monotonic_ms(), 0));
    else
        timer_stop(&queue->deadline);
}

/* Calls back the syncs that are answered or overdue. */
static void queue_finish(void *owner)
{
    struct sync_queue *queue = owner;
    bool freed = false;
    queue->freed = &freed;
    int64_t now = clock_monotonic_ms();
    for (struct mirror_sync *first; (first = TAILQ_FIRST(&queue->syncs));) {
        struct mirror_sync sync = *first;
        if (sync.request > queue->answered && sync.deadline_ms > now)
            break;
        TAILQ_REMOVE(&queue->syncs, first, in_queue);
        free(first);
        if (sync.request <= queue->answered)
            sync.done(sync.owner, NULL);
        else if (sync.deadline_ms == 0)
            sync.done(sync.owner, ERROR(ERROR_GUEST_FAILED, "the guest's screen is disconnected"));
        else
            sync.done(sync.owner, ERROR(ERROR_TIMEOUT, "the guest did not send its screen in %d s",
                                        SYNC_TIMEOUT_MS / 1000));
        if (freed)
            return;
    }
    queue->freed = NULL;
    queue_watch_deadline(queue);
}

void sync_queue_init(struct sync_queue *queue, uv_loop_t *loop)
{
    *queue = (struct sync_queue){0};
    TAILQ_INIT(&queue->syncs);
    timer_init(&queue->deadline, loop, queue_finish, queue);
}

void sync_queue_free(struct sync_queue *queue)
{
    if (queue->freed)
        *queue->freed = true;
    struct mirror_sync *sync;
    TAILQ_FOREACH_SAFE(sync, &queue->syncs, in_queue)
        free(sync);
    timer_free(&queue->deadline);
}

struct mirror_sync *sync_queue_add(struct sync_queue *queue, uint64_t request,
                                   void (*done)(void *owner, const struct error *err), void *owner)
{
    struct mirror_sync *sync = NEW(struct mirror_sync);
    *sync =
        (struct mirror_sync){queue, request, clock_monotonic_ms() + SYNC_TIMEOUT_MS, done, owner};
    TAILQ_INSERT_TAIL(&queue->syncs, sync, in_queue);
    queue_watch_deadline(queue);
    return sync;
}

void sync_queue_answer(struct sync_queue *queue, uint64_t request)
{
    queue->answered = request;
    queue_finish(queue);
}

void sync_queue_cut_short(struct sync_queue *queue, bool successfully)
{
    struct mirror_sync *sync;
    TAILQ_FOREACH(sync, &queue->syncs, in_queue) {
        sync->request = successfully ? 0 : UINT64_MAX;
        sync->deadline_ms = 0;
    }
    queue_watch_deadline(queue);
}

void mirror_sync_cancel(struct mirror_sync *sync)
{
    if (!sync)
        return;
    TAILQ_REMOVE(&sync->queue->syncs, sync, in_queue);
    queue_watch_deadline(sync->queue);
    free(sync);
}
