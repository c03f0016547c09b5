/* Deletes the variables that no longer matter. Nothing depends on when, so only the first node that
 * is ready does it, and a failure waits for the next time. */
#pragma once

#include "server/daemon/fleet/internal.h"

/* Deletes the variables in the array `names`. */
void sweep_records(struct fleet *fleet, const json_t *names);
/* Deletes those under `prefix` that were last written over `age_s` before members_agreed_ms(). */
void sweep_older(struct fleet *fleet, const char *prefix, int64_t age_s);
