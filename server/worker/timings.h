/* A worker's notes of how long its calls took. They go to the server in batches, so that counting a
 * call does not wake a second process while its client waits. */
#pragma once

#include "server/worker/worker.h"

struct timings *timings_new(struct worker *worker);
/* `started_ns` is from uv_hrtime(), and `outcome` has `result` or `error`. */
void timings_note(struct timings *timings, const char *method, uint64_t started_ns,
                  const json_t *outcome);
void timings_flush(struct timings *timings);
