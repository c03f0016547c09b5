/* Named policies, and what a worker needs in order to apply one. */
#pragma once

#include "server/daemon/store/vault.h"
#include "server/protocol/order.h"

/* The document with its defaults spelled out. Beyond policy_parse(), `confirm` must name methods.
 */
json_t *policies_normalize(const json_t *document, struct error *err);
/* A built-in or stored policy's document. */
json_t *policies_get(struct database *database, const char *project, const char *name,
                     struct error *err);
/* Fills `policy`, but for its id, from a name or a document. Clear it afterwards in any case. */
bool policies_resolve(struct database *database, struct vault *vault, const char *project,
                      const json_t *choice, struct session_policy *policy, struct error *err);
