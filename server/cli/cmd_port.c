/* deskbox port: URLs for servers in a guest. */
#include "server/cli/commands.h"

#include "common/text.h"

#define PORTS "/v1/sessions/*/ports"
#define COLUMNS "id port protocol subject expires_at"

static bool read_port(json_t *body, char **arguments, struct error *err)
{
    uint64_t port;
    if (!text_to_unsigned(*arguments, UINT16_MAX, &port))
        return error_set(err, ERROR_BAD_REQUEST, "PORT is a number up to 65535, not \"%s\"",
                         *arguments);
    return json_object_set_new(body, "port", json_integer((json_int_t)port)) == 0;
}

static const struct field OPEN_OPTIONS[] = {
    {"ttl_s", FIELD_INTEGER, "How long the URL works; an hour by default"},
    {0},
};

static const struct verb VERBS[] = {
    {"open", "ID PORT", "Gives a URL for a server in the guest", "POST", PORTS, "id url expires_at",
     OPEN_OPTIONS, read_port, .example = "deskbox port open $ID 5173 --ttl-s 600"},
    {"list", "ID", "Lists a session's open ports", "GET", PORTS, COLUMNS " url",
     .example = "deskbox port list $ID"},
    {"revoke", "ID PORT_ID", "Ends a URL or a forward, and its connections", "DELETE", PORTS "/*",
     COLUMNS, .example = "deskbox port revoke $ID $PORT_ID"},
    {0},
};

const struct command PORT_COMMAND = {"port", "Opens a guest's servers to the outside", VERBS,
                                     "/v1/sessions"};
