/* The Model Context Protocol over Streamable HTTP, at /mcp. */
#pragma once

#include "server/api/route.h"

extern const struct route mcp_routes[];

/* The profile of the peer that the request names, if this process knows that peer and it is in the
 * request's project; or NULL. */
const char *mcp_known_profile(struct server *server, struct request *request);
