#include "server/imaging/parallel.h"

#include "common/memory.h"
#include "common/thread_pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <uv.h>

/* Starting a thread costs about as much as one item. */
#define ITEMS_PER_LANE 4

struct parallel {
    void (*work)(void *context, int item, int lane);
    void *context;
    int count;
    atomic_int next_item, next_lane;
    struct thread_pool *helpers;
};

static void run_lane(void *owner)
{
    struct parallel *loop = owner;
    int lane = atomic_fetch_add(&loop->next_lane, 1);
    for (int item; (item = atomic_fetch_add(&loop->next_item, 1)) < loop->count;)
        loop->work(loop->context, item, lane);
}

struct parallel *parallel_start(int count, void (*work)(void *context, int item, int lane),
                                void *context)
{
    struct parallel *loop = NEW(struct parallel);
    *loop = (struct parallel){work, context, count, .helpers = thread_pool_new(PARALLEL_LANES - 1)};
    int lanes = MIN(count / ITEMS_PER_LANE, PARALLEL_LANES);
    if (lanes > 1)
        lanes = MIN(lanes, (int)uv_available_parallelism());
    for (int lane = 1; lane < lanes; lane++)
        thread_pool_run(loop->helpers, NULL, run_lane, NULL, loop);
    return loop;
}

void parallel_finish(struct parallel *loop)
{
    run_lane(loop);
    /* On a busy host a helper may not have started yet, and there is no need to wait for it. */
    thread_pool_cancel(loop->helpers);
    thread_pool_free(loop->helpers);
    free(loop);
}

void parallel_for(int count, void (*work)(void *context, int item, int lane), void *context)
{
    parallel_finish(parallel_start(count, work, context));
}
