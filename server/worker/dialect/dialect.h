/* The model vendors' tool calls, translated into Deskbox's own methods; docs/vendors.md
 * has the mapping. A plan does no I/O. Its owner loops: dialect_next(), carry out the step through
 * the ordinary path, dialect_feed(), until dialect_next() returns false; then dialect_result(). */
#pragma once

#include "common/error.h"

struct dialect_plan;

/* Borrowed from the plan until the next dialect_feed(). */
struct dialect_step {
    /* One of our methods, or NULL: ask a person to approve what `params` describes, which is
     * {"vendor", "message", "call"}, and feed {} if they allow it or an error if not. */
    const char *method;
    json_t *params;
    const char *intent; /* why the model says it does this, or NULL */
};

/* `vendor` is "anthropic", "openai" or "gemini". `body` is borrowed. Only a body that cannot be
 * answered in the vendor's blocks is refused here; a bad action fails when its turn comes. */
struct dialect_plan *dialect_plan_new(const char *vendor, json_t *body, int width, int height,
                                      struct error *err);
/* Has it keep what later turns need in `memory`, an object that the session's plans share. */
void dialect_use_memory(struct dialect_plan *plan, json_t *memory);
/* How many calls it will answer. */
size_t dialect_call_count(const struct dialect_plan *plan);
/* May be called at any point in the loop. Accepts NULL. */
void dialect_plan_free(struct dialect_plan *plan);

/* After a failed step there may be more, such as the screenshot that a vendor's block needs. */
bool dialect_next(struct dialect_plan *plan, struct dialect_step *step);
/* The step's result (borrowed; a screenshot's `image` is base64), or else NULL and `err`. The
 * `notices` of a result are put where the model will read them, and gathered in the plan's. */
void dialect_feed(struct dialect_plan *plan, json_t *result, const struct error *err);
/* Keeps the `notices` of a step's error in the same way. Call it before feeding the error. */
void dialect_keep_notices(struct dialect_plan *plan, const json_t *result);
/* A new reference to {results, unanswered?, notices?, error?, failed_index?, conversation_ends?}.
 */
json_t *dialect_result(struct dialect_plan *plan);
