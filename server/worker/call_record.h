/* How a call appears in the replay: a `call` event before it acts, and a `result` event after. What
 * a person types is left out, and in a private takeover all but the method's name. */
#pragma once

#include "server/worker/call.h"

/* Takes the call through the gate, which writes the first of those. */
bool call_pass_gate(struct call *call, struct error *err);
/* A call that was refused on its way gets both events now. */
void call_record_outcome(struct call *call, json_t *outcome);
