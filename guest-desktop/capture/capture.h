/* The `screen` op: answers each of the host's requests with the tiles that have changed, the cursor
 * and the pointer's position. docs/screen.md gives the messages.
 *
 * A capture has an X connection of its own and never waits on it, so the agent's loop goes
 * on whatever the X server does. While nothing is drawn it does nothing. */
#pragma once

#include "common/link.h"

/* Accepts `stream`, or fails it. The capture frees itself when the stream closes, and fails the
 * stream if it loses `display` (":0", with the cookie in $XAUTHORITY if it needs one). */
void capture_start(uv_loop_t *loop, struct stream *stream, const json_t *head, const char *display);
