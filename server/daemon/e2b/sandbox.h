/* Finds the session that a request means, and calls its worker. */
#pragma once

#include "server/daemon/e2b/e2b.h"

/* The words by which the SDKs know a sandbox that has ended or is paused. */
#define E2B_NOT_RUNNING "the sandbox was not found running: "

/* The session's id in a sandbox's id, to be freed. Any other text comes back whole. */
char *e2b_session_id(const struct e2b *e2b, const char *id);
/* For the control plane: the live session that "{id}" names, by its own id or its sandbox's. NULL
 * once the request has been answered with the reason; one that has ended is not found. */
struct session *e2b_find(struct e2b *e2b, struct request *request);

/* For the guest service: the running session that the access token is for, or NULL as above. */
struct session *e2b_session(struct e2b *e2b, struct request *request);
/* The same without an answer. It fails with ERROR_UNAVAILABLE and E2B_NOT_RUNNING. */
struct session *e2b_running(struct e2b *e2b, const struct token *token, struct error *err);

/* Must answer the request. `result` and `context` are borrowed. */
typedef void e2b_result(struct request *request, json_t *result, json_t *context);
/* Makes a call as the request's token. If it fails or the client leaves, the request is answered
 * and `on_result` is not called. Steals `params` and `context`, which may be NULL. For more than
 * that, such as a result in pieces, use sessions/worker_call.h. */
void e2b_call(struct session *session, struct request *request, const char *method, json_t *params,
              e2b_result *on_result, json_t *context);
