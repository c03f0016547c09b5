/* Calls that come from HTTP requests, one on each stream. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

/* `call`: the answer is a message, {status, type, size, ...}, and then the body. */
void requests_accept_call(struct worker *worker, struct stream *stream, json_t *head);
/* `ask`: the answer closes the stream, for the server to build on. */
void requests_accept_ask(struct worker *worker, struct stream *stream, json_t *head);
