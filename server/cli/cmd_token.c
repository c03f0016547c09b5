/* deskbox token: makes, lists and revokes tokens. */
#include "server/cli/commands.h"

#define COLUMNS "id role roles subject project session expires_at"

static const struct field LIST_OPTIONS[] = {{"session", FIELD_TEXT, "Only this session's"}, {0}};

static const struct verb VERBS[] = {
    {"create", "", "Makes a token, which is shown this once", "POST", "/v1/tokens",
     COLUMNS " token", .example = "deskbox token create --role agent --subject billing-bot"},
    {"list", "", "Lists the tokens", "GET", "/v1/tokens", COLUMNS, LIST_OPTIONS,
     .example = "deskbox token list"},
    {"revoke", "ID", "Revokes a token and those derived from it", "DELETE", "/v1/tokens/*", "",
     .example = "deskbox token revoke $TOKEN_ID"},
    {"whoami", "", "Describes the token in use", "GET", "/v1/whoami", COLUMNS,
     .example = "deskbox token whoami"},
    {0},
};

const struct command TOKEN_COMMAND = {"token", "Makes, lists and revokes tokens", VERBS,
                                      "/v1/tokens"};
