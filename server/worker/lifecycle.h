/* Pausing, resuming, resetting and saving a session's machine. Each is a list of steps, and one
 * list runs at a time; meanwhile no call begins. A list that has begun runs to its end, whatever
 * becomes of the call that asked for it. */
#pragma once

#include "server/worker/worker.h"

struct lifecycle *lifecycle_new(struct worker *worker);

bool lifecycle_busy(const struct lifecycle *lifecycle);
/* Also while the session sleeps. */
bool lifecycle_paused(const struct lifecycle *lifecycle);
bool lifecycle_on_disk(const struct lifecycle *lifecycle);
bool lifecycle_resetting(const struct lifecycle *lifecycle);
/* The guest is about to be replaced, so losing its link must not fail the session. */
bool lifecycle_guest_leaving(const struct lifecycle *lifecycle);
/* Fails during a pause. A session that a call wakes passes, and needs a sleep_hold(). */
bool lifecycle_check_running(const struct lifecycle *lifecycle, struct error *err);

/* Resumes a paused session, after whatever is under way. `then`, which may be NULL, follows once
 * the guest runs, or has failed to. */
void lifecycle_wake(struct lifecycle *lifecycle, json_t *actor,
                    void (*then)(struct worker *worker));

/* Puts a session that runs to sleep, unless it is used meanwhile. No list may be under way. */
void lifecycle_sleep(struct lifecycle *lifecycle);

/* Suspends a session whose time is up: on the disk if it can be, or else in memory. No list may be
 * under way. */
void lifecycle_suspend(struct lifecycle *lifecycle);

/* For a worker that takes up a session that an earlier one left paused to disk. */
void lifecycle_restore(struct lifecycle *lifecycle);

/* A fork's child that has painted stands still until its siblings have. Children that ran on would
 * take the processors from those that are still starting, and many times slow the whole fork. */
void lifecycle_stand_by(struct lifecycle *lifecycle);
bool lifecycle_standing_by(const struct lifecycle *lifecycle);
/* Ends the standing by. Does nothing for any other session. */
void lifecycle_go_ahead(struct lifecycle *lifecycle);
