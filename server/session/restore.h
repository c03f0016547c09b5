/* Giving a new keeper and worker to a session that is paused to disk and has none, as after a
 * reboot. A try that fails loses nothing, and is repeated until the session's time is up. */
#pragma once

#include "server/session/session.h"

/* Does the session need no process to live on? */
bool restore_is_possible(const struct session *session);
/* The session is SESSION_RESTORING until it has a worker, or a `problem`. */
void restore_begin(struct session *session);
/* The keeper of such a session has exited, and its handles are closed. */
void restore_after_exit(struct session *session);
