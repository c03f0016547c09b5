#include "server/screen/parallel.h"

#include "common/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <uv.h>

/* Starting a thread costs about as much as one item. */
#define ITEMS_PER_LANE 4

struct lane {
    int number, count;
    pthread_t thread;
    atomic_int *next;
    void (*work)(void *context, int item, int lane);
    void *context;
};

static void *lane_run(void *argument)
{
    const struct lane *lane = argument;
    for (int item; (item = atomic_fetch_add(lane->next, 1)) < lane->count;)
        lane->work(lane->context, item, lane->number);
    return NULL;
}

void parallel_for(int count, void (*work)(void *context, int item, int lane), void *context)
{
    atomic_int next = 0;
    struct lane lanes[PARALLEL_LANES];
    for (int i = 0; i < PARALLEL_LANES; i++)
        lanes[i] = (struct lane){
            .number = i, .next = &next, .count = count, .work = work, .context = context};

    int wanted = MIN(count / ITEMS_PER_LANE, PARALLEL_LANES);
    if (wanted > 1)
        wanted = MIN(wanted, (int)uv_available_parallelism());
    int started = 1;
    while (started < wanted &&
           pthread_create(&lanes[started].thread, NULL, lane_run, &lanes[started]) == 0)
        started++;
    lane_run(&lanes[0]);
    while (--started > 0)
        pthread_join(lanes[started].thread, NULL);
}
