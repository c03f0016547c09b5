/* Stops the agent's jobs while a person has control, and every program while a volume is saved. A
 * container has no cgroups to do it with, so it uses signals, in an order that keeps a shell from
 * noticing that its child was stopped. Docker's containers are frozen with the jobs. */
#pragma once

#include "common/timer.h"
#include "guest-desktop/agent/child.h"
#include "guest-desktop/agent/job.h"
#include "guest-desktop/agent/waiters.h"

struct freezer_halt {
    void (*on_halted)(void *owner); /* it may come at once */
    void *owner;
    struct freezer *freezer; /* while it is in force */
    bool reported;
    TAILQ_ENTRY(freezer_halt) in_freezer;
};

struct freezer {
    struct jobs *jobs;
    struct reaper *reaper;
    bool frozen; /* by the `freeze` op */
    TAILQ_HEAD(, freezer_halt) halts;
    struct process_table stopped; /* by the freezer, in that order */
    struct waiters waiters;
    struct timer timer;
    int passes;
};

void freezer_init(struct freezer *freezer, struct jobs *jobs, struct reaper *reaper);

/* The `freeze` and `thaw` ops. */
void freezer_freeze(struct freezer *freezer, struct stream *stream);
void freezer_thaw(struct freezer *freezer, struct stream *stream);

/* Stops all but the browser and the agent's own children, which are the desktop, until the halt is
 * released. Releasing one that is not in force does nothing. */
void freezer_halt(struct freezer *freezer, struct freezer_halt *halt);
void freezer_release(struct freezer_halt *halt);
