/* The element that a call's `ref` names. It is looked up before the call asks for approval or is
 * recorded, so that both can name it, and again once the call has been approved. */
#pragma once

#include "server/worker/call.h"

/* Whether the call sends input to an element. */
bool element_wanted(const struct call *call);
/* Sets `call->element` and queues the call again, or fails it. */
void element_look_up(struct call *call);
/* Whether `found`, which is {role, name}, is as the person saw it who approved the call. It is if
 * nobody had to. */
bool element_as_approved(const struct call *call, const json_t *found, struct error *err);
/* Such as `ref_7 (button "Save")`, for an error. To be freed. */
char *element_label(const json_t *element);
