#include "server/screen/parallel.h"

#include "common/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <uv.h>

/* Starting a thread costs about as much as one item. */
#define ITEMS_PER_LANE 4

/* The caller waits for the items and not for the threads: on a busy host one may not even have
 * started by the time that the rest is done. So whoever leaves last frees this. */
struct crew {
    void (*work)(void *context, int item, int lane);
    void *context;
    int count;
    atomic_int next_item, items_done, next_lane, members;
    uv_sem_t all_done;
};

static void crew_leave(struct crew *crew)
{
    if (atomic_fetch_sub(&crew->members, 1) > 1)
        return;
    uv_sem_destroy(&crew->all_done);
    free(crew);
}

static void crew_work(struct crew *crew, int lane)
{
    for (int item; (item = atomic_fetch_add(&crew->next_item, 1)) < crew->count;) {
        crew->work(crew->context, item, lane);
        if (atomic_fetch_add(&crew->items_done, 1) + 1 == crew->count)
            uv_sem_post(&crew->all_done);
    }
}

static void *helper_run(void *argument)
{
    struct crew *crew = argument;
    crew_work(crew, atomic_fetch_add(&crew->next_lane, 1));
    crew_leave(crew);
    return NULL;
}

void parallel_for(int count, void (*work)(void *context, int item, int lane), void *context)
{
    if (count == 0)
        return;
    struct crew *crew = NEW(struct crew);
    *crew = (struct crew){work, context, count, .next_lane = 1, .members = 1};
    uv_sem_init(&crew->all_done, 0);

    int lanes = MIN(count / ITEMS_PER_LANE, PARALLEL_LANES);
    if (lanes > 1)
        lanes = MIN(lanes, (int)uv_available_parallelism());
    for (int lane = 1; lane < lanes; lane++) {
        pthread_t thread;
        crew->members++;
        if (pthread_create(&thread, NULL, helper_run, crew) == 0)
            pthread_detach(thread);
        else
            crew->members--;
    }
    crew_work(crew, 0);
    uv_sem_wait(&crew->all_done);
    crew_leave(crew);
}
