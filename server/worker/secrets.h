/* A session's secrets as the agent meets them: it is told their placeholders, and never sees their
 * values in a result, a notice or an event. The proxy holds the values. */
#pragma once

#include "server/worker/call.h"

/* Describes the secrets that the proxy was just given, as {NAME: document}, to the agent. */
void secrets_take(struct worker *worker, const json_t *documents);
/* Has the guest list the placeholders in a file. */
void secrets_tell_guest(struct worker *worker);
/* Adds a variable for each placeholder to a command's parameters, so that `$NAME` gives it too. */
void secrets_add_environment(const struct worker *worker, json_t *params);

/* Both steal an object, and return it or a masked copy. The second tells of any masking. */
json_t *secrets_mask(struct worker *worker, json_t *value);
json_t *secrets_mask_result(struct call *call, json_t *result);
