/* How a call appears in the replay: a `call` event before it acts, and a `result` event after. What
 * a person types is left out, and in a private takeover all but the method's name. */
#pragma once

#include "server/worker/call.h"

bool call_record(struct call *call, struct error *err);
/* A call that was refused on its way gets both events now. */
void call_record_outcome(struct call *call, json_t *outcome);
