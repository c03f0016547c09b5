#include "server/daemon/connect/routes.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/connect/client.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/http/request.h"
#include "server/daemon/sessions/options.h"

static const struct field OWN[] = {
    {"session", FIELD_TEXT, "The id of a session to come back to", .min = 1, 63},
    {"linger_s", FIELD_INTEGER, "How long a new session outlasts its last client; 30 by default",
     .min = 0, LIMIT_SESSION_TTL_S, .limit = "session_ttl_s"},
    {0},
};

void connect_accept(struct sessions *sessions, struct request *request)
{
    if (!request->socket)
        request_watch(request, NULL, connect_client_new(sessions, request));
}

static json_t *read_options(struct request *request, struct error *err)
{
    const struct token *token = request_token(request);
    AUTO_FREE struct field *fields = options_fields(OWN);
    json_auto_t *options = route_query_params(request, fields);
    if (*token->session && !json_object_get(options, "session"))
        json_object_set_new(options, "session", json_string(token->session));
    return options_check(OWN, options, request_limits(request), err) ? STEAL(options) : NULL;
}

static void open_socket(void *owner, struct request *request)
{
    connect_accept(owner, request);
    struct error err;
    json_auto_t *options = read_options(request, &err);
    const char *id = json_get_string(options, "session", NULL);
    if (!options) {
        connect_client_refuse(request->owner, &err);
    } else if (id) {
        connect_client_join(request->owner, id);
    } else {
        json_t *fields = options_for_session(OWN, options);
        json_object_set_new(fields, "linger_s",
                            json_integer(json_get_integer(options, "linger_s", LINGER_DEFAULT_S)));
        connect_client_create(request->owner, fields);
    }
}

/* Tools ask for this before they connect, and also just to see that the server is there. */
static void get_version(void *owner, struct request *request)
{
    AUTO_FREE char *query = request_query_string(request);
    json_t *url = json_sprintf("ws%s/v1/connect%s%s", text_after(request_base_url(request), "http"),
                               *query ? "?" : "", query);
    respond_json(request, 200,
                 json_pack("{ss ss so}", "Browser", "Deskbox/" PACKAGE_VERSION, "Protocol-Version",
                           "1.3", "webSocketDebuggerUrl", url));
}

/* A bad token is refused before the upgrade, but for Puppeteer, which would show only the status.
 */
static bool refuse(void *owner, struct request *request, const struct error *err)
{
    if (request->wsi && !request->socket) {
        AUTO_FREE char *agent = request_header(request, WSI_TOKEN_HTTP_USER_AGENT);
        if (!text_after(agent ?: "", "Puppeteer"))
            return false;
        connect_accept(owner, request);
    }
    connect_client_refuse(request->owner, err);
    return true;
}

static const struct route_dialect CDP = {.refuse = refuse};

const struct route connect_routes[] = {
    {"GET", "/v1/connect", ROLES_AUTOMATE, open_socket, BODY_SOCKET,
     "The browser of a new session, over CDP. The query takes the fields of a create, `linger_s`, "
     "or the `session` to come back to",
     .dialect = &CDP},
    {"GET", "/v1/connect/json/version", ROLES_AUTOMATE, get_version, BODY_NONE,
     "CDP's discovery of that address, which starts nothing"},
    {0},
};
