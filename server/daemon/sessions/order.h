/* The one place where a worker's start order is put together and sent. */
#pragma once

#include "server/daemon/sessions/session.h"

/* Sends the order that the session's phase calls for: `warm`, `start` or `restore`. ON_READY
 * follows once the worker has carried it out. If it fails, the supervisor's exit follows instead.
 * `credentials` are those of the session's replay, and NULL for a spare. */
bool order_send(struct session *session, json_t *credentials, struct error *err);
/* A new CA for the session's proxy, as PEM with its key. The caller frees it. */
char *order_issue_authority(const struct session *session, struct error *err);
