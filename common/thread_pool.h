/* Runs work that may block on other threads. A pool starts a thread whenever work arrives and it is
 * below its maximum, and a thread ends when no work is left. Each user has its own pool, so that
 * one's slow work never holds up another's. The user bounds how much work it queues. */
#pragma once

#include <uv.h>

typedef void thread_work(void *owner);

struct thread_pool *thread_pool_new(int most_threads);
/* Work that the pool has been given still runs. Accepts NULL. */
void thread_pool_free(struct thread_pool *pool);

/* Queues `work`. Then `done` is called on `loop`, which stays alive until then. Each of the three
 * may be NULL, but `done` needs a loop. */
void thread_pool_run(struct thread_pool *pool, uv_loop_t *loop, thread_work *work,
                     thread_work *done, void *owner);
/* How much work has not begun. */
size_t thread_pool_waiting(struct thread_pool *pool);
/* Waits until all work has run. */
void thread_pool_wait(struct thread_pool *pool);
/* Drops the work that has not begun, whose `done` still comes, and waits for the rest. */
void thread_pool_cancel(struct thread_pool *pool);

/* Runs `work` on a thread of its own, as thread_pool_run() would. */
void background_run(uv_loop_t *loop, thread_work *work, thread_work *done, void *owner);
