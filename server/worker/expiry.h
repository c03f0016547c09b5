/* Ends a session when its time to live runs out, or it has been idle or asleep for too long, and
 * warns before each. One with `on_idle: "sleep"` falls asleep in place of ending as idle, and one
 * with `on_ttl: "suspend"` is suspended when its time is up. */
#pragma once

#include "server/worker/worker.h"

struct expiry *expiry_new(struct worker *worker);

/* Starts the time limits of the worker's order. */
void expiry_start(struct expiry *expiry);
/* Both count from now. A `ttl_ms` of 0 leaves that as it is, and it may be expiry_most_ms(). */
void expiry_set(struct expiry *expiry, int64_t ttl_ms, int64_t idle_ms);
int64_t expiry_most_ms(const struct expiry *expiry);
/* The session is in use: its idle timeout starts over. */
void expiry_touch(struct expiry *expiry);
/* Unless it is used meanwhile, it does not count as idle again for at least this long. */
void expiry_postpone_idle(struct expiry *expiry, int64_t ms);
/* Whether anything that the worker knows of keeps it from being idle. */
bool expiry_in_use(const struct expiry *expiry);

/* While the session sleeps, its time to live stands still and its `sleep_timeout_s` runs. Resuming
 * gives the milliseconds that have passed. */
void expiry_suspend(struct expiry *expiry);
int64_t expiry_resume(struct expiry *expiry);
/* For a suspension, which only its owner can cause: the limit on its life in all counts anew, as
 * it does for a fork's child. If its time was up, it gets some for when it is resumed. */
void expiry_renew(struct expiry *expiry);
bool expiry_is_suspended(const struct expiry *expiry);

/* When the session ends if nothing changes, by the wall clock. */
int64_t expiry_time_ms(const struct expiry *expiry);
/* {expires_at, idle_timeout_s} */
json_t *expiry_describe(const struct expiry *expiry);
/* {asleep, slept_s}, the first being {since, ttl_s} or null. */
json_t *expiry_describe_sleep(const struct expiry *expiry);
/* {cause, ends_at} of the earliest end that has been warned of, or NULL. Borrowed. */
json_t *expiry_warning(const struct expiry *expiry);

/* For the saved state. Restoring needs the worker's `started_ms`. */
json_t *expiry_save(const struct expiry *expiry);
void expiry_restore(struct expiry *expiry, const json_t *saved);
