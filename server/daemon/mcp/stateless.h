/* The revision of MCP that has no sessions. Nothing in a request says which chat it comes from, so
 * the model opens a desktop with a tool, and passes the handle that it gets to every other tool. */
#pragma once

#include "server/daemon/mcp/headers.h"
#include "server/daemon/mcp/peer.h"
#include "server/daemon/mcp/reply.h"

#define STATELESS_VERSION "2026-07-28"

/* Whether a message is of that revision, or of one that is like it. */
bool stateless_claims(const struct headers *headers, const json_t *message);
/* Takes over `reply`, and borrows `message`, which is a request. */
void stateless_answer(struct peers *peers, struct reply *reply, const struct headers *headers,
                      json_t *message);
/* ERROR_NOT_FOUND unless `handle` is the token's own, and has not been closed. */
struct peer *stateless_find_peer(struct peers *peers, struct request *request, const char *handle,
                                 struct error *err);
