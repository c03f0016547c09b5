/* Giving a new supervisor and worker to a session that is paused to disk and has none, as after a
 * reboot. A try that fails loses nothing, and is repeated until the session's time is up. */
#pragma once

#include "server/daemon/sessions/session.h"

/* Does the session need no process to live on? */
bool restore_is_possible(const struct session *session);
/* Is it possible, but too soon after a try that failed? */
bool restore_must_wait(const struct session *session);

/* Tries now, or after a while. */
void restore_begin(struct session *session);
void restore_later(struct session *session);
void restore_finish(struct session *session);
