/* The Model Context Protocol over Streamable HTTP, at /mcp. */
#pragma once

#include "server/api/route.h"

extern const struct route mcp_routes[];
