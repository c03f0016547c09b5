/* The input thread. It runs actions one at a time, in order, and serves the clipboard between
 * them. Call these from the loop; the callbacks come there too. */
#pragma once

#include "guest-desktop/input/actions.h"

#include <uv.h>

struct runner;
struct runner_job;

struct runner_ops {
    /* `result` is NULL on failure, and the callee's to keep. Not called for a cancelled job. */
    void (*on_done)(void *owner, void *tag, json_t *result, const struct error *err);
    /* A program copied this text. Of copies that come faster than the loop turns, the last. */
    void (*on_copy)(void *owner, json_t *text);
};

/* The runner lasts as long as the process. A failure frees nothing, so the caller must exit. */
struct runner *runner_new(uv_loop_t *loop, const char *display, const struct runner_ops *ops,
                          void *owner, struct error *err);

/* Takes a reference to `params`. The job lasts until on_done or runner_cancel(). */
struct runner_job *runner_submit(struct runner *runner, action_fn *action, json_t *params,
                                 void *tag);
void runner_cancel(struct runner *runner, struct runner_job *job);
/* How many jobs are waiting or running. */
size_t runner_backlog(const struct runner *runner);
void runner_watch_clipboard(struct runner *runner, bool watch);
