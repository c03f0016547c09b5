/* Wires the proxy to the session: its events to the record and to notices, its questions to
 * approvals, and what it diverts to the quarantine. Also changes the policy of a live session. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

bool egress_open(struct worker *worker, struct error *err);
/* Takes the guest's `proxy` stream. */
void egress_accept(struct worker *worker, struct stream *stream, json_t *head);
