/* What the server counts for Prometheus. No label names a session, a project, a person or a host,
 * and none takes its text from a worker. */
#pragma once

#include "server/daemon/config/config.h"
#include "server/daemon/http/certificate.h"
#include "server/daemon/http/route.h"
#include "server/protocol/session_record.h"

struct metrics *metrics_new(const struct config *config);
void metrics_free(struct metrics *metrics);

/* `route` is NULL if none matched. */
void metrics_note_request(struct metrics *metrics, const struct route *route, int status);
void metrics_note_start(struct metrics *metrics, const struct session_record *record);
void metrics_note_end(struct metrics *metrics, const struct session_record *record);
/* What a worker reports: an event, or a list of [method, error code or null, microseconds]. */
void metrics_note_event(struct metrics *metrics, const json_t *event);
void metrics_note_calls(struct metrics *metrics, const json_t *calls);

/* What is measured only when Prometheus asks. */
struct gauges {
    bool draining;
    size_t pool_ready;
    int64_t webhook_backlog, certificate_expiry_s;
};

/* Count each live session, and then write. `phase` is queued, starting, paused, sleeping, running
 * or ending.
 */
void metrics_count_session(struct metrics *metrics, const char *phase,
                           const struct session_record *record);
void metrics_write(struct metrics *metrics, const struct gauges *gauges, struct buffer *out);
