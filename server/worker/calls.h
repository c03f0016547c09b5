/* A session's queue of calls: who may join it, whose turn it is, and what happens to all of them
 * when the session changes. It owns the calls. */
#pragma once

#include "server/protocol/jobs.h"
#include "server/worker/call.h"

struct calls *calls_new(struct worker *worker);
/* What the vendors' tools keep from one call to the next. Borrowed. */
json_t *calls_dialect_memory(const struct calls *calls);
/* Whether any call is under way. */
bool calls_busy(const struct calls *calls);
/* How many of the running calls are `such`. */
size_t calls_count_running(const struct calls *calls, bool (*such)(const struct call *call));
void calls_fail_all(struct calls *calls, const struct error *why);
/* Those that have begun and need the guest. */
void calls_fail_running(struct calls *calls, const struct error *why);
/* Control, the policy or the machine has changed: fails the calls that may no longer run, and wakes
 * the others.
 */
void calls_check(struct calls *calls);
/* Wakes the calls of a control socket that has drained. */
void calls_flow(struct calls *calls, const struct client *client);
void calls_forget_client(struct calls *calls, const struct client *client);

/* Borrows `params`. The waiter hears the outcome, at once if the call is refused or repeated. */
void calls_submit(struct worker *worker, const struct method *method, json_t *params,
                  const struct call_source *source, struct waiter *waiter);
/* The call that a waiter is waiting for. */
struct call *calls_awaited(struct calls *calls, const struct waiter *waiter);
/* The waiter's client has left. The call is cancelled if it has no key and has done nothing. */
void calls_leave(struct calls *calls, struct waiter *waiter);
/* Runs a call inside `parent`. `on_child` comes later, and borrows the outcome. */
bool calls_nest(struct call *parent, const char *method, json_t *params, const char *intent,
                void (*on_child)(struct call *parent, json_t *outcome), struct error *err);

/* For a call's own use, as it is made and freed, and when it is ready to begin again. */
void calls_add(struct calls *calls, struct call *call);
void calls_remove(struct calls *calls, struct call *call);
void calls_wake(struct calls *calls);
