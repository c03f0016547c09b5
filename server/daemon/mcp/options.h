/* What a client may choose for its connection: the query of /mcp, or the options of `deskbox mcp`.
 */
#pragma once

#include "server/protocol/limits.h"

#define MCP_LINGER_DEFAULT_S 30

/* MCP's own, and then those of POST /v1/sessions. */
const struct field *mcp_option_fields(void);
/* Tidies `options` as fields_check() does. */
bool mcp_options_check(json_t *options, const struct limits *limits, struct error *err);
/* The options that are for POST /v1/sessions, as a new object. */
json_t *mcp_options_for_session(json_t *options);
