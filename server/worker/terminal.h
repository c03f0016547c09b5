/* A client's terminal in the guest. It is one long call of the hidden method `pty`, so control, the
 * policy and approvals apply to it as they do to `exec`. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

void terminal_accept(struct worker *worker, struct stream *stream, json_t *head);
