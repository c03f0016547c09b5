#include "server/cli/commands.h"

#include "server/api/routes.h"
#include "server/cli/verbs.h"

#define COLUMNS "id role subject project session expires_at"

static const struct verb VERBS[] = {
    {"create", "", "Makes a token, which is shown this once", "POST", "/v1/tokens",
     COLUMNS " token", TOKEN_FIELDS},
    {"list", "", "Lists the tokens", "GET", "/v1/tokens", COLUMNS},
    {"revoke", "ID", "Revokes a token and those derived from it", "DELETE", "/v1/tokens/*", ""},
    {0},
};

int cmd_token(int argc, char **argv)
{
    return verbs_run(VERBS, argc, argv);
}
