/* The size that the guest's screen is told to have: the session's own, until `resize` gives it
 * another. */
#pragma once

#include "server/worker/worker.h"

/* {width, height} */
json_t *screen_size_describe(const struct worker *worker);
/* Goes back to the size that the session began with, for a guest that is being replaced. */
void screen_size_reset(struct worker *worker, json_t *actor);
