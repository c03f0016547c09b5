/* Work that clients wait for, and idempotency. A job with a key runs once: a repeat joins it, or
 * gets the outcome that was kept. */
#pragma once

#include "common/json.h"
#include "common/list.h"

/* A client that waits for a job. Embed it in its owner. */
struct waiter {
    /* `outcome` is borrowed. The waiter has left the job, and may be freed. */
    void (*on_outcome)(void *owner, json_t *outcome);
    void *owner;
    struct job *job;
    TAILQ_ENTRY(waiter) in_job;
};

/* A repeat that would make more than `max_waiters` on one job is `rate_limited`. */
struct jobs *jobs_new(size_t max_waiters);
/* Every job must have finished. */
void jobs_free(struct jobs *jobs);

/* Returns a new job, which the caller must now run. Or returns NULL because this is a repeat: the
 * waiter then hears the outcome, perhaps at once, and {"error": conflict} if `request` differs.
 * `key` may be NULL, and is private to `scope`. */
struct job *jobs_join(struct jobs *jobs, const char *scope, const char *key, const json_t *request,
                      struct waiter *waiter);
/* A job with no key, which only its owner can add waiters to. */
struct job *job_new(struct waiter *waiter);
void job_add_waiter(struct job *job, struct waiter *waiter);
/* Steals `outcome` and tells the waiters. Unless it is kept, a repeat runs the job again. */
void job_finish(struct job *job, json_t *outcome, bool keep);
/* Stops waiting. Returns true if the job has no key, so that no repeat can ask for its outcome. */
bool waiter_leave(struct waiter *waiter);

/* {"error": {"code", "message"}} */
json_t *outcome_of_error(const struct error *err);
/* Fills `err` and returns true if `outcome` is an error. */
bool outcome_failed(const json_t *outcome, struct error *err);
