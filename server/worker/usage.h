/* Samples of what the guest uses of its processors, memory and disk, by its own account. One is
 * taken with each heartbeat and each call of `usage`, so an idle guest is not woken for them. */
#pragma once

#include "server/worker/worker.h"

/* The head of the guest's op, whose result is for usage_note(). */
json_t *usage_question(void);
/* `result` may be anything. */
void usage_note(struct worker *worker, const json_t *result);
