/* The Model Context Protocol over Streamable HTTP, at /mcp. */
#pragma once

#include "server/daemon/mcp/peer.h"

extern const struct route mcp_routes[]; /* their owner is the `struct peers` */

/* The profile of the peer that the request names, if this process knows that peer and it is in the
 * request's project; or NULL. */
const char *mcp_known_profile(struct peers *peers, struct request *request);
