/* MCP's stdio transport: each line of stdin is posted to a server's /mcp, and each message that
 * comes back is a line of stdout. */
#pragma once

/* `path` is /mcp with its query. Runs until the client has left, and tells the server so. */
void mcp_bridge_run(const char *path, const char *token);
