/* Starting a session: its image, then its supervisor, then the order to its worker. A spare from
 * the pool has had the first two. */
#pragma once

#include "server/daemon/sessions/session.h"

/* Whether a queued session's image is ready. If not, it is made so, and the queue is looked at
 * again. A session that waits for a template thus takes no other session's turn to start. */
bool launch_prepare(struct session *session);

/* Starts the supervisor once the image is ready, and goes on with launch_order(). */
void launch_machine(struct session *session);
/* Begins the replay, unless the session is a spare, and sends the worker its order. */
void launch_order(struct session *session);
/* Stores that the session runs, and finishes its `creation` with the record and the three URLs. */
void launch_finish(struct session *session);

/* With no `description` of an image, the supervisor takes up the machine that is in the folder. */
bool launch_supervisor(struct session *session, json_t *description, struct error *err);
