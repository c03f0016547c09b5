/* What a worker tells the daemon unasked: its status, which goes into the session's record, and its
 * events, which go to the feed and the table of approvals. It speaks only for its own session. */
#pragma once

#include "server/daemon/sessions/session.h"

void event_stream_follow(struct session *session);
void event_stream_take_status(struct session *session, const json_t *status);
