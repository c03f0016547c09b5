/* Questions for a person. Each is allowed only by a recorded decision: running out of time, losing
 * the server and the end of the session all refuse it. */
#pragma once

#include "server/worker/worker.h"

struct approval;

struct decision {
    const struct error *refusal; /* NULL if it was allowed */
    bool expired, cancelled, remember;
    const char *note;     /* the person's, or NULL */
    const char *approval; /* its id */
};

typedef void approval_fn(void *owner, const struct decision *decision);

struct approvals *approvals_new(struct worker *worker);
size_t approvals_pending(const struct approvals *approvals);
/* Whether one is pending for this URL's host. */
bool approvals_concern(const struct approvals *approvals, const char *url);
void approvals_cancel_all(struct approvals *approvals, const char *reason);
/* Records, once, that what one of the latest approvals allowed could not be done. */
void approvals_note_failure(struct approvals *approvals, const char *id, const char *message);

/* Steals `details`: {kind, ...}, what the person is shown. `done` comes later and once, and the
 * approval is then gone. */
struct approval *approval_ask(struct approvals *approvals, json_t *actor, json_t *details,
                              approval_fn *done, void *owner, struct error *err);
const char *approval_id(const struct approval *approval);
/* Lets those who decide read the request's body. `read` is called with the approval's owner. */
void approval_offer_body(struct approval *approval, void (*read)(void *owner, struct buffer *out));
/* Withdraws the question. `done` is not called. */
void approval_cancel(struct approval *approval);
