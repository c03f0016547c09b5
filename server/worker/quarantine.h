/* Wires the downloads to the session: events, notices, the policy and the API. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

bool quarantine_open(struct worker *worker, struct error *err);
/* Takes the guest's `download` stream. */
void quarantine_accept(struct worker *worker, struct stream *stream, json_t *head);
/* How many downloads wait for a person. */
size_t quarantine_held(const struct worker *worker);
