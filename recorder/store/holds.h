/* A replay's legal holds: an object with one {time, actor, reason} for each holder, who is the
 * subject that placed it. */
#pragma once

#include "common/json.h"

/* Whose hold it is. */
const char *hold_holder(const json_t *hold);
/* Compares any two objects by their `time`. */
bool hold_is_before(const json_t *hold, const json_t *other);
/* Sets a replay's `holds`, oldest first, and `hold`, which is the first of them or null. */
void holds_describe(json_t *description, json_t *holds);
