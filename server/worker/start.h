/* How a worker comes to run a session. A worker for the pool is warmed first: its guest is painted,
 * and has no policy, no replay and no network until the session starts. Each of these closes its
 * stream when it is done. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

void start_accept_warm(struct worker *worker, struct stream *stream, json_t *order);
void start_accept(struct worker *worker, struct stream *stream, json_t *order);
/* `restore` takes up a session that was left paused to disk. */
void start_accept_restore(struct worker *worker, struct stream *stream, json_t *order);
