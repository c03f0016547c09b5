/* What a worker tells the server unasked: its status, which goes into the session's record, and its
 * events, which go to /v1/events, the table of approvals and the webhook. A worker speaks only for
 * its own session. */
#pragma once

#include "server/session/session.h"

void news_follow(struct session *session);
void news_apply_status(struct session *session, const json_t *status);
/* A worker that ends, or loses its server, cancels the approvals that are pending. */
void news_cancel_approvals(struct session *session);
