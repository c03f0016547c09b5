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
/* Gives a new keeper and worker to a session that is paused to disk and has none. */
void launch_restore(struct session *session);
