/* The live view at one of a sandbox's host names, which E2B's desktop SDK calls its stream. The SDK
 * gives the password, the start and the number in separate calls. While it is shown it is a port,
 * so that it is listed and can be revoked. Those who come by it can only watch. */
#pragma once

#include "server/worker/ports.h"

struct shared_view *shared_view_new(void);
/* Whether a stream's head has the `password`, if one is needed. */
bool shared_view_admits(const struct shared_view *view, const json_t *head);
/* The `host_view` op of the daemon's link. */
void shared_view_accept(struct worker *worker, struct stream *stream, json_t *head);
/* Its port is being closed. */
void shared_view_stop(struct worker *worker, const struct error *why);

json_t *shared_view_save(const struct shared_view *view);
void shared_view_restore(struct shared_view *view, const json_t *saved);
