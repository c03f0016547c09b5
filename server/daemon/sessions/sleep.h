/* The server's part in a session's sleep. The worker decides when to fall asleep and to wake, and
 * asks first. A sleeping session keeps its place among the sessions, and gives up its memory. */
#pragma once

#include "server/daemon/sessions/session.h"
#include "server/protocol/limits.h"

/* Checks `on_idle` and `sleep_timeout_s` of a new session, and gives the second its default. */
bool sleep_check_record(const struct limits *limits, struct session_record *record,
                        struct error *err);
/* Takes a stream `sleep` or `wake` that the session's worker has opened. */
void sleep_accept(struct session *session, struct stream *stream, bool wakes);
/* How many of the live sessions are asleep. */
size_t sleep_count(const struct sessions *sessions);
