/* Stops the agent's jobs while a person has control. A container has no cgroups to do it with, so
 * it uses signals, in an order that keeps a shell from noticing that its child was stopped.
 * Docker's containers are frozen with them. */
#pragma once

#include "common/timer.h"
#include "guest-desktop/agent/job.h"
#include "guest-desktop/agent/waiters.h"

struct freezer {
    struct jobs *jobs;
    struct process_table stopped; /* by the freezer, in that order */
    struct waiters waiters;
    struct timer timer;
    int passes;
};

void freezer_init(struct freezer *freezer, struct jobs *jobs);

/* The `freeze` and `thaw` ops. */
void freezer_freeze(struct freezer *freezer, struct stream *stream);
void freezer_thaw(struct freezer *freezer, struct stream *stream);
