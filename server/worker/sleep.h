/* A session with `on_idle: "sleep"` is paused to disk when it is idle, and wakes when something
 * needs its guest. This decides when; lifecycle.c has the steps, and expiry.c the time limits. The
 * worker stays, so sockets that are open stay open. */
#pragma once

#include "common/list.h"
#include "server/worker/worker.h"

/* One user's need of the guest, which lives inside that user. Zeroed, it is not held. */
struct sleep_hold {
    struct sleep *sleep;
    void (*on_awake)(void *owner, const struct error *err); /* NULL unless it waits */
    void *owner;
    json_t *actor;
    TAILQ_ENTRY(sleep_hold) in_sleep;
};

/* Keeps the session awake until sleep_release(), and wakes it for `actor`, who must have passed the
 * gate's checks. True if there is nothing to wait for. Otherwise `on_awake` follows from the loop;
 * with an error, the session still sleeps and the hold is released. A pause that was ordered is
 * left as it is, for the gate to refuse. */
bool sleep_hold(struct worker *worker, struct sleep_hold *hold, json_t *actor,
                void (*on_awake)(void *owner, const struct error *err), void *owner);
/* The idle timeout starts over. Harmless if it is not held. */
void sleep_release(struct sleep_hold *hold);

struct sleep *sleep_new(struct worker *worker);
/* Whether the session sleeps, rather than ends, when it is idle. */
bool sleep_is_enabled(const struct worker *worker);
bool sleep_is_held(const struct sleep *sleep);
/* {asleep, slept_s, waking, sleep_error}, for the session's status. */
json_t *sleep_describe(const struct sleep *sleep);

/* For lifecycle.c. */

/* Asks the server whether the session may fall asleep or, if it is asleep, wake. */
void sleep_ask(struct sleep *sleep, void (*done)(void *owner, const struct error *err),
               void *owner);
/* The machine is on the disk. If this fails, the session is not asleep. */
bool sleep_begin(struct sleep *sleep, struct error *err);
/* A paused session's time to live stops too. From then on it counts as asleep here, although a
 * call wakes it only if session_record_wakes(). */
void sleep_suspend(struct sleep *sleep);
/* Does nothing unless the session is asleep. */
void sleep_end(struct sleep *sleep, json_t *actor);
/* A try to fall asleep or to wake has failed. */
void sleep_note_failure(struct sleep *sleep, json_t *actor, const struct error *why);
/* Nothing is being done to the machine any more, so those who wait may go on. */
void sleep_review(struct sleep *sleep);
