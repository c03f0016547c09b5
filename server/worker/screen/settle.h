/* Follows an action until its effect is on the screen, and lets callers wait for that.
 * docs/settling.md gives the rule. This part knows the pixels and the guest's threads, and asks its
 * owner about the rest. */
#pragma once

#include "server/worker/screen/mirror.h"

struct settle;
struct settle_wait;

/* As a timeout: wait until settling itself gives up, which it does early if nothing progresses. */
#define SETTLE_DEFAULT_TIMEOUT (-1)

enum settle_until {
    SETTLE_UNTIL_SETTLED,
    SETTLE_UNTIL_CHANGED,
};

/* These differ in how late a reaction usually comes. */
enum settle_action {
    SETTLE_ACTION_PLAIN,
    SETTLE_ACTION_SCROLL,
    SETTLE_ACTION_HOVER,
};

/* Something that the action was waiting for has ended. */
enum settle_progress {
    SETTLE_POLLED, /* but more of the same is likely to follow */
    SETTLE_ANSWERED,
    SETTLE_SUBMITTED,
    SETTLE_LOADED,
};

struct settle_result {
    bool settled;
    bool changed;        /* something other than a caret has changed since the mark */
    json_t *waiting_for; /* [{type, url?}], borrowed; NULL if it has settled */
};

struct settle_ops {
    /* Requests that begin between these two belong to the action. Both may be repeated. */
    void (*watch)(void *owner, bool new_action);
    void (*unwatch)(void *owner, bool given_up);
    /* Appends {type, url?} for each such thing that has not ended. Returns true if they are waiting
     * for a person, and so are unlikely to end soon. */
    bool (*list_pending)(void *owner, json_t *list);
    /* Has the focused program handle its input and draw, and then calls settle_flushed(), from the
     * loop, unless it is cancelled first. */
    void (*flush)(void *owner, int64_t action_age_ms);
    void (*cancel_flush)(void *owner);
};

typedef void settle_done_fn(void *owner, const struct settle_result *result,
                            const struct error *err);

/* `slow` is for an emulated guest: the periods are longer. */
struct settle *settle_new(uv_loop_t *loop, struct mirror *mirror, bool slow,
                          const struct settle_ops *ops, void *owner);
/* Before the mirror. Waits are dropped without a call. Accepts NULL. */
void settle_free(struct settle *settle);
/* The longest that an action is followed, unless a wait has a timeout of its own. */
void settle_set_limit(struct settle *settle, int64_t limit_ms);

/* Before and after the guest performs an action. They come in pairs, which may overlap. */
void settle_begin(struct settle *settle);
void settle_acted(struct settle *settle, enum settle_action action);
/* Whether an action has been performed, and its effect is still to come. */
bool settle_outstanding(const struct settle *settle);
/* Stops following the action, for when the guest stops or control passes to someone else. */
void settle_give_up(struct settle *settle);

void settle_note(struct settle *settle, enum settle_progress progress);
/* The program may draw more within `wait_ms`, or within `after_action_ms` of the action's end. */
void settle_flushed(struct settle *settle, int64_t wait_ms, int64_t after_action_ms);

/* The time since the last change that was not ambient motion. */
int64_t settle_quiet_ms(const struct settle *settle);

/* Take a mark before the action, and wait once the guest has performed it. */
uint64_t settle_mark(const struct settle *settle);
/* Calls `done` later and once. Running out of time is a result, not an error; `err` is that of a
 * failed mirror_sync(), and `result` is then NULL. The mirror is fresh when `done` runs, so a
 * screenshot needs no further sync. `done` may begin or cancel any wait.
 *
 * With a timeout of 0 it reports on things as they stand. */
struct settle_wait *settle_wait(struct settle *settle, enum settle_until until, uint64_t mark,
                                int64_t timeout_ms, settle_done_fn *done, void *owner);
/* Only before `done`. Accepts NULL. */
void settle_cancel(struct settle_wait *wait);
