/* Screenshots as callers get them: rendered from the mirror, and recorded with the frame that they
 * show. */
#pragma once

#include "server/worker/call.h"

/* Checks a call's `observe`, if it has one, before the call acts. */
bool observe_check(struct worker *worker, json_t *params, struct error *err);
bool observe_wanted(const struct call *call);
/* Waits for the screen to settle, and finishes the call with its result and a screenshot. */
void observe_after(struct call *call);
/* Takes a screenshot of the mirror as it is. If the call has a `raw_io`, the bytes go there instead
 * of into the result. */
json_t *observe_now(struct call *call, json_t *params, struct error *err);
