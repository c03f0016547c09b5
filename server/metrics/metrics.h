/* What the server counts for Prometheus. No label names a session, a project, a person or a host,
 * and none takes its text from a worker. */
#pragma once

#include "server/api/route.h"

struct metrics *metrics_new(struct server *server);
void metrics_free(struct metrics *metrics);

/* `route` is NULL if none matched. */
void metrics_note_request(struct metrics *metrics, const struct route *route, int status);
/* These take the session's record. */
void metrics_note_start(struct metrics *metrics, const json_t *record);
void metrics_note_end(struct metrics *metrics, const json_t *record);
/* What a worker reports: an event, or a list of [method, error code or null, microseconds]. */
void metrics_note_event(struct metrics *metrics, const json_t *event);
void metrics_note_calls(struct metrics *metrics, const json_t *calls);

void metrics_write(struct metrics *metrics, struct buffer *out);
