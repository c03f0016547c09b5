/* deskbox mcp: the server's MCP endpoint, on stdio. */
#include "server/cli/commands.h"

#include "server/cli/client.h"
#include "server/cli/mcp_bridge.h"
#include "server/cli/output.h"
#include "server/cli/verbs.h"
#include "server/daemon/mcp/options.h"

static int serve_stdio(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    AUTO_FREE char *token = mcp_options_check(options, NULL, &err) ? client_token(&err) : NULL;
    if (!token)
        return output_error(&err);
    AUTO_FREE char *path = verbs_path("/mcp", arguments, options);
    mcp_bridge_run(path, token);
    return EXIT_SUCCESS;
}

static const struct verb VERBS[] = {
    {"", "", .run = serve_stdio, .example = "deskbox mcp --policy ask --url https://example.com",
     .details = "An MCP client runs this command. The first tool call opens a session, with the "
                "options from --isolation on, and that session ends when the client leaves.",
     .make_options = mcp_option_fields},
    {0},
};

const struct command MCP_COMMAND = {"mcp", "Gives a model a desktop, as an MCP server on stdio",
                                    VERBS};
