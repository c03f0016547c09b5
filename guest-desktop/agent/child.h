/* The agent's children. As process 1 it reaps every orphan too, so nothing else may wait for a
 * process. */
#pragma once

#include "common/list.h"
#include "guest-desktop/agent/launch.h"

#include <uv.h>

struct child {
    pid_t pid; /* 0 unless it is running */
    void (*on_exit)(void *owner, int exit_code);
    void *owner;
    TAILQ_ENTRY(child) in_reaper;
};

struct reaper {
    uv_signal_t signal;
    TAILQ_HEAD(, child) children;
};

void reaper_start(struct reaper *reaper, uv_loop_t *loop);

/* Runs a program whose output goes to the agent's log. `channel`, unless it is -1, becomes its
 * descriptors 3 and 4. A program that cannot be run exits with 127. Fails with errno set. */
bool child_start(struct child *child, struct reaper *reaper, const struct account *account,
                 char *const *argv, int channel);
/* The same, with the descriptors that `launch` gives. */
bool child_launch(struct child *child, struct reaper *reaper, const struct launch *launch);
/* Kills it and its process group, if it is running. on_exit follows. */
void child_kill(const struct child *child);

/* Converts a status from wait() to an exit code, as a shell does. */
int exit_code_of(int status);
