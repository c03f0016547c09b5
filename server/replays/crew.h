/* A few threads that run tasks for the loop, each thread with its own connection to the index. */
#pragma once

#include "common/list.h"
#include "recorder/index.h"

#include <uv.h>

struct crew;

/* Lives inside its owner, at the start. */
struct task {
    void (*run)(struct task *task, struct index *index); /* on a thread */
    /* On the loop. `refusal` is NULL if the task has run. */
    void (*finish)(struct task *task, const struct error *refusal);
    struct error refusal;
    TAILQ_ENTRY(task) in_crew;
};

/* Past `waiting_max` tasks in the queue, more are refused with ERROR_RATE_LIMITED. */
struct crew *crew_new(uv_loop_t *loop, const char *index_path, int threads, int waiting_max,
                      struct error *err);
/* Waits for the tasks that run, refuses the others, and finishes them all. Accepts NULL. */
void crew_free(struct crew *crew);

void crew_submit(struct crew *crew, struct task *task);
