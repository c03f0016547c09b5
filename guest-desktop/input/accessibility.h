/* The `accessibility` op. The accessibility bus admits only its own user, and libatspi blocks, so
 * the agent runs its own program again as a helper (atspi.c) and relays what that prints. */
#pragma once

#include "common/link.h"

/* The helper ends itself after this long. */
#define ACCESSIBILITY_TIMEOUT_S 20

/* Answers the stream in time, and then frees itself. */
void accessibility_start(uv_loop_t *loop, struct stream *stream, char *const *environment);
