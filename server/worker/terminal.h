/* A client's terminal in the guest. It is one long call of the hidden method `pty`, so control, the
 * policy and approvals apply to it as they do to `exec`. */
#pragma once

#include "server/worker/worker.h"

/* The first byte of each message, from the server and on to the guest. */
enum terminal_channel {
    TERMINAL_KEYS = 0,
    TERMINAL_OUTPUT = 1,
    TERMINAL_RESIZE = 3,
};

void terminal_accept(struct worker *worker, struct stream *stream, json_t *head);
