/* The route that checks a policy without storing it, and its owner. Comparing thousands of rules
 * with each other takes too long for the loop, so checks run on a thread, one at a time. */
#pragma once

#include "server/daemon/http/route.h"

#include <uv.h>

struct checker *checker_new(uv_loop_t *loop);
/* Call it once the loop has run out. Accepts NULL. */
void checker_free(struct checker *checker);

extern const struct route checker_routes[];
