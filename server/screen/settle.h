/* Waits for the screen to change, or to stop changing. docs/screen.md gives the rule. */
#pragma once

#include "server/screen/mirror.h"

struct settle;
struct settle_wait;

enum settle_until {
    SETTLE_UNTIL_SETTLED,
    SETTLE_UNTIL_CHANGED,
};

struct settle_result {
    bool settled; /* the screen was at rest when the wait ended */
    bool changed; /* something other than a caret has changed since the mark */
};

/* `slow` is for an emulated guest: the periods are longer. */
struct settle *settle_new(uv_loop_t *loop, struct mirror *mirror, bool slow);
/* Before the mirror. Waits are dropped without a call. Accepts NULL. */
void settle_free(struct settle *settle);

/* Says whether a page is loading. Nothing settles meanwhile, nor until it has had time to paint. */
void settle_set_busy(struct settle *settle, bool busy);

/* The time since the last change, or since a page began or finished loading. */
int64_t settle_quiet_ms(const struct settle *settle);

/* Take a mark before the action, and wait once the guest has performed it. */
uint64_t settle_mark(const struct settle *settle);
/* Calls `done` later and once. Running out of time is a result, not an error; `err` is that of a
 * failed mirror_sync(), and `result` is then NULL. The mirror is fresh when `done` runs, so a
 * screenshot needs no further sync. `done` may free anything.
 *
 * With a timeout of 0 it reports on the quiet that has already passed. */
struct settle_wait *
settle_wait(struct settle *settle, enum settle_until until, uint64_t mark, uint64_t timeout_ms,
            void (*done)(void *owner, const struct settle_result *result, const struct error *err),
            void *owner);
/* Only before `done`. Accepts NULL. */
void settle_cancel(struct settle_wait *wait);
