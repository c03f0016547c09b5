/* One `tools/call`: it waits for its peer's session, goes to the worker as any HTTP call does, and
 * answers its request. */
#pragma once

#include "server/daemon/mcp/peer.h"

/* Borrows `message`. With `streaming`, the answer is an event stream. */
void tool_call_start(struct peer *peer, struct request *request, json_t *message, bool streaming);
/* The peer's session has opened, or `failure` says why not. */
void tool_calls_proceed(struct peer *peer, const struct error *failure);
/* Stops the call with that id, or all of them for NULL. */
void tool_calls_cancel(struct peer *peer, const json_t *id);
