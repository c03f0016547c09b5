/* One `tools/call`: it waits for its peer's session, goes to the worker as any HTTP call does,
 * tells its client of whatever waits for a person meanwhile, and answers. */
#pragma once

#include "server/daemon/mcp/peer.h"
#include "server/daemon/mcp/reply.h"
#include "server/daemon/mcp/tools.h"

/* These two take over `reply`. `arguments` is borrowed, and may be NULL. */
void tool_call_start(struct peer *peer, struct reply *reply, const struct tool *tool,
                     json_t *arguments);
/* For a stateless client that comes back with the `requestState` of an elicitation. */
void tool_call_resume(struct peer *peer, struct reply *reply, const struct tool *tool,
                      const char *state);

/* The peer's session is ready, or `failure` says why not. */
void tool_calls_proceed(struct peer *peer, const struct error *failure);
/* Stops the call with that id, or all of them for NULL. */
void tool_calls_cancel(struct peer *peer, const json_t *id);
/* Whether a request of the peer's is waiting for its answer. */
bool tool_calls_awaited(const struct peer *peer);
