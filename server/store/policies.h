/* Named policies, and what a worker needs in order to apply one. */
#pragma once

#include "server/server.h"

/* The document with its defaults spelled out. Beyond policy_parse(), `confirm` must name methods.
 */
json_t *policies_normalize(const json_t *document, struct error *err);
/* A built-in or stored policy's document. */
json_t *policies_get(struct database *database, const char *project, const char *name,
                     struct error *err);
/* From a name or a document: {name, policy, secrets}, with the secrets' values. */
json_t *policies_resolve(struct server *server, const char *project, const json_t *choice,
                         struct error *err);
