/* Connects settling to the rest of the session: it tells it of actions and of the browser's
 * requests, and decides which calls wait for the action before them. */
#pragma once

#include "server/worker/call.h"

/* Makes `worker->settle`. It needs the mirror. */
void settling_open(struct worker *worker, bool slow);

/* Call these before and after a call runs. They do nothing unless it is input, and the second may
 * be repeated. */
void settling_call_runs(struct call *call);
void settling_call_ran(struct call *call);

/* Whether the call must first wait for the effect of an earlier one. */
bool settling_must_wait(const struct call *call);
/* Takes the outcome of that wait. False if going on would send the call's input astray. */
bool settling_check_wait(struct call *call, const struct settle_result *result, struct error *err);
/* False if it is a model's click, and a dialog that the model has not seen would take it. */
bool settling_check_click(const struct call *call, struct error *err);

/* {settled, changed, waiting_for?} */
json_t *settling_describe(struct worker *worker, const struct settle_result *result);
/* Tells the model that a wait gave up, for calls whose result has no `settled`. */
void settling_notice(struct worker *worker, const struct settle_result *result);
