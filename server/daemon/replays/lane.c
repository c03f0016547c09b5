#include "server/daemon/replays/lane.h"

#include "common/lock.h"
#include "common/thread_pool.h"

struct lane {
    uv_loop_t *loop;
    struct thread_pool *threads;
    size_t waiting_max;
    bool closed;
    pthread_mutex_t lock; /* guards the fields below */
    int unused_count;
    struct index *unused[]; /* one for each thread that is not at work */
};

struct item {
    struct lane *lane;
    lane_work *work;
    lane_done *done;
    void *owner;
    bool has_run;
    struct error refusal;
};

struct lane *lane_new(uv_loop_t *loop, const char *index_path, int threads, size_t waiting_max,
                      struct error *err)
{
    struct lane *lane = xcalloc(1, sizeof(*lane) + (size_t)threads * sizeof(struct index *));
    *lane = (struct lane){loop, thread_pool_new(threads), waiting_max,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    for (; lane->unused_count < threads; lane->unused_count++)
        if (!(lane->unused[lane->unused_count] = index_open(index_path, err))) {
            lane_free(lane);
            return NULL;
        }
    return lane;
}

void lane_close(struct lane *lane)
{
    if (!lane)
        return;
    lane->closed = true;
    thread_pool_cancel(lane->threads);
}

void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    while (lane->unused_count)
        index_close(lane->unused[--lane->unused_count]);
    thread_pool_free(lane->threads);
    free(lane);
}

static struct index *take_index(struct lane *lane)
{
    HOLD(&lane->lock);
    return lane->unused[--lane->unused_count];
}

static void run_item(void *owner)
{
    struct item *item = owner;
    struct index *index = take_index(item->lane);
    item->work(item->owner, index);
    item->has_run = true;
    index_roll_back(index);
    HOLD(&item->lane->lock);
    item->lane->unused[item->lane->unused_count++] = index;
}

static void on_item_done(void *owner)
{
    AUTO_FREE struct item *item = owner;
    item->done(item->owner, item->has_run ? NULL : &item->refusal);
}

void lane_submit(struct lane *lane, lane_work *work, lane_done *done, void *owner)
{
    struct item *item = NEW(struct item);
    *item =
        (struct item){lane, work, done, owner, false, {ERROR_CANCELLED, "the server is stopping"}};
    bool is_full = thread_pool_waiting(lane->threads) >= lane->waiting_max;
    if (is_full)
        error_set(&item->refusal, ERROR_RATE_LIMITED,
                  "%zu requests for replays are waiting already; try again shortly",
                  lane->waiting_max);
    if (is_full || lane->closed)
        background_run(lane->loop, NULL, on_item_done, item);
    else
        thread_pool_run(lane->threads, lane->loop, run_item, on_item_done, item);
}
