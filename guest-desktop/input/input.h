/* The guest agent's keyboard, pointer, clipboard, window list and accessibility tree: the ops that
 * docs/input.md describes. Everything that talks to X runs on threads with their own connections,
 * so the agent's loop never waits for it. Call these from the loop only.
 *
 * The program must call XInitThreads() first and install an X error handler that returns, since
 * windows vanish at any time. */
#pragma once

#include "common/link.h"

/* `accessibility` runs the agent's own program with this as its only argument. main() must then
 * become the desktop's user and return input_accessibility_main(). The child is not waited for: the
 * agent reaps it as PID 1. */
#define INPUT_ACCESSIBILITY_FLAG "--accessibility"

struct input;

/* Call this once the X server accepts connections, and exit if it fails. `environment` is that of
 * the desktop's user, with DISPLAY and DBUS_SESSION_BUS_ADDRESS, and must outlive the object. */
struct input *input_new(uv_loop_t *loop, const char *display, char *const *environment,
                        struct error *err);

/* Takes the stream and returns true if the head's `op` is one of this module's. */
bool input_offer(struct input *input, struct stream *stream, json_t *head);
/* After link_free(): lets go of every key and button. */
void input_reset(struct input *input);

/* Prints the accessibility tree of the focused window. */
int input_accessibility_main(void);
