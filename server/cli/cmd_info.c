/* deskbox info: what the server says of itself. */
#include "server/cli/commands.h"

#include "server/cli/output.h"

static const struct verb VERBS[] = {
    {"", "", NULL, "GET", "/v1/info", OUTPUT_ALL, .example = "deskbox info"},
    {0},
};

const struct command INFO_COMMAND = {
    "info", "Shows the server's version, isolation levels and limits", VERBS};
