/* Starting a session: its image, then its keeper, then the order to its worker. A spare from the
 * pool has had the first two. */
#pragma once

#include "server/session/session.h"

/* Whether a queued session's image is ready. If not, it is made so, and the queue is looked at
 * again. A session that waits for a template thus takes no other session's turn to start. */
bool launch_prepare(struct session *session);
/* Starts a queued session, and finishes its `creation` with the record and the three URLs. */
void launch_session(struct session *session);
/* Warms a new session for the pool. */
void launch_spare(struct session *session);

/* Two of those steps, which restoring a session takes too. With no `description`, the keeper takes
 * up the machine that is in the session's folder. */
bool launch_keeper(struct session *session, json_t *description, struct error *err);
/* Adds to an order what a worker gets from the server that starts it. Borrows `credentials`. */
bool launch_complete_order(struct session *session, json_t *order, json_t *credentials,
                           struct error *err);
