#include "server/screen/parallel.h"

#include "common/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <uv.h>

/* Starting a thread costs about as much as one item. */
#define ITEMS_PER_LANE 4

/* The caller waits for the items and not for the threads: on a busy host one may not even have
 * started by the time that the rest is done. So whoever leaves last frees this. */
struct team {
    void (*work)(void *context, int item, int lane);
    void *context;
    int count;
    atomic_int next_item, items_done, next_lane, members;
    uv_sem_t all_done;
};

static void team_leave(struct team *team)
{
    if (atomic_fetch_sub(&team->members, 1) > 1)
        return;
    uv_sem_destroy(&team->all_done);
    free(team);
}

static void team_work(struct team *team, int lane)
{
    for (int item; (item = atomic_fetch_add(&team->next_item, 1)) < team->count;) {
        team->work(team->context, item, lane);
        if (atomic_fetch_add(&team->items_done, 1) + 1 == team->count)
            uv_sem_post(&team->all_done);
    }
}

static void *lane_run(void *argument)
{
    struct team *team = argument;
    team_work(team, atomic_fetch_add(&team->next_lane, 1));
    team_leave(team);
    return NULL;
}

struct team *parallel_start(int count, void (*work)(void *context, int item, int lane),
                            void *context)
{
    struct team *team = NEW(struct team);
    *team = (struct team){work, context, count, .next_lane = 1, .members = 1};
    uv_sem_init(&team->all_done, count == 0);

    int lanes = MIN(count / ITEMS_PER_LANE, PARALLEL_LANES);
    if (lanes > 1)
        lanes = MIN(lanes, (int)uv_available_parallelism());
    for (int lane = 1; lane < lanes; lane++) {
        pthread_t thread;
        team->members++;
        if (pthread_create(&thread, NULL, lane_run, team) == 0)
            pthread_detach(thread);
        else
            team->members--;
    }
    return team;
}

void parallel_finish(struct team *team)
{
    team_work(team, 0);
    uv_sem_wait(&team->all_done);
    team_leave(team);
}

void parallel_for(int count, void (*work)(void *context, int item, int lane), void *context)
{
    parallel_finish(parallel_start(count, work, context));
}
