/* Starting a session: its image, then its keeper, then the order to its worker. A spare from the
 * pool has had the first two. */
#pragma once

#include "server/session/session.h"

/* Starts a queued session, and finishes its `creation` with the record and the three URLs. */
void launch_session(struct session *session);
/* Warms a new session for the pool. */
void launch_spare(struct session *session);
