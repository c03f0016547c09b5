/* Wires the CDP multiplexer to the session: who may attach, the record of what they do, and the
 * methods that act on pages. */
#pragma once

#include "server/worker/worker.h"

void browser_open(struct worker *worker);
/* Takes a CDP client's stream. */
void browser_accept(struct worker *worker, struct stream *stream, json_t *head);
/* The policy has changed. */
void browser_check_policy(struct worker *worker);
