/* What profiles and volumes have in common as named things: the form of a name, a token's grants
 * for it, and the policy that it remembers. `kind` is "profile" or "volume". */
#pragma once

#include "server/daemon/store/database.h"
#include "server/protocol/token.h"

bool names_check(const char *kind, const char *name, struct error *err);
/* Checks a token's `profiles` or `volumes`: names, or beginnings of names with a final "*". */
bool names_check_grants(const char *kind, const json_t *grants, struct error *err);
/* May the token use this one? The error names what is wrong with the name or the token. */
bool names_allow(struct database *database, const char *kind, const struct token *token,
                 const char *name, struct error *err);

/* Sets `*policy` to the one under which `document`, which may be NULL, was saved. Fails if that
 * cannot be told, or if `*policy` is another already. */
bool names_take_policy(const char *kind, const json_t *document, json_t **policy,
                       struct error *err);
