/* The three steps that follow the exit of a session's supervisor. Each ends with ON_DONE. The
 * database hears of what the first has moved before the second removes the folder, so that a crash
 * between the two loses nothing. */
#pragma once

#include "server/daemon/sessions/session.h"

/* Moves out of the session's folder what outlasts it: its profile and its held downloads. */
void cleanup_collect(struct session *session);
/* Stores those, and removes the folder. */
void cleanup_clear(struct session *session);
/* Stores the end, and tells whoever waits for it. */
void cleanup_record_end(struct session *session);
