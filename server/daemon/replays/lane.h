/* A queue of work on replays, with a few threads of its own. Each piece of work is lent a
 * connection to the index. */
#pragma once

#include "recorder/store/index.h"

#include <uv.h>

typedef void lane_work(void *owner, struct index *index);
/* `refusal` is NULL if the work has run. */
typedef void lane_done(void *owner, const struct error *refusal);

/* Past `waiting_max` in the queue, more work is refused with ERROR_RATE_LIMITED. */
struct lane *lane_new(uv_loop_t *loop, const char *index_path, int threads, size_t waiting_max,
                      struct error *err);
/* Waits for the work that runs, and refuses the rest. Free it once the loop is idle. Both accept
 * NULL. */
void lane_close(struct lane *lane);
void lane_free(struct lane *lane);

/* `work` runs on a thread, and `done` later on the loop. */
void lane_submit(struct lane *lane, lane_work *work, lane_done *done, void *owner);
