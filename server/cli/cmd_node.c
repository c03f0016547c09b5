/* deskbox node: the members of a fleet. */
#include "server/cli/commands.h"

static const struct verb VERBS[] = {
    {"list", "", "Lists the nodes, and which have room", "GET", "/v1/nodes",
     "name state room sessions version address", .example = "deskbox node list",
     .details = "To address one node, end DESKBOX_URL with /nodes/NAME."},
    {"retire", "NAME", "Stops the fleet from waiting for a missing node", "DELETE", "/v1/nodes/*",
     "", .example = "deskbox node retire b"},
    {0},
};

const struct command NODE_COMMAND = {"node", "Lists and retires a fleet's nodes", VERBS,
                                     "/v1/nodes"};
