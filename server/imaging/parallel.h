/* Spreads independent pieces of one image over a few short-lived threads. */
#pragma once

#define PARALLEL_LANES 4

/* Runs `work` for each item from 0 to count - 1 and returns when all are done. No two calls with
 * the same `lane` overlap, so it can index scratch memory. A few items stay on this thread. */
void parallel_for(int count, void (*work)(void *context, int item, int lane), void *context);
/* The same in two steps, between which this thread is free for something else. It then joins in. */
struct parallel *parallel_start(int count, void (*work)(void *context, int item, int lane),
                                void *context);
void parallel_finish(struct parallel *loop);

/* Compiles a function a second time for wider vectors, and picks one when the program loads. */
#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif
