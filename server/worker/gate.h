/* The one gate for every way of acting on a session: calls, terminals, the live view and CDP. It
 * checks the caller's role, who holds control, and the policy, and then records what is about to be
 * done. What it checks comes from a `struct method` of server/protocol/methods.h. */
#pragma once

#include "policy/document.h"
#include "server/protocol/methods.h"
#include "server/protocol/token.h"

struct worker;

/* The checks alone: for what has yet to wait its turn, and for what is under way when control or
 * the policy changes. `flags` are those of the method that still apply. */
bool gate_allows(struct worker *worker, const struct method *method, unsigned flags,
                 const struct token *caller, struct error *err);
/* The part of those that does not depend on the caller. */
bool gate_policy_allows(const struct policy *policy, unsigned flags, struct error *err);

/* Makes those checks. It also refuses what needs the guest while the session is paused, and input
 * while the screen cannot be recorded. Then it writes an event of `type` with `data`, which is
 * stolen. Act only if this succeeds. `type` is NULL for what only looks, or writes its own events.
 */
bool gate_pass(struct worker *worker, const struct method *method, json_t *actor, const char *type,
               json_t *data, struct error *err);
