/* The kinds of route, the health check, and what to use in place of the routes that Deskbox lacks.
 */
#include "server/daemon/e2b/routes.h"

#include "common/text.h"
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/rpc.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/http/request.h"
#include "server/daemon/ports/ports.h"

static bool authenticate_rpc(void *owner, struct request *request, const char *secret,
                             struct error *err)
{
    return e2b_authenticate_guest(owner, request, secret, err) && rpc_check_headers(request, err);
}

#define ACCESS_HEADER "x-access-token:"

const struct route_dialect E2B_API_DIALECT = {"x-api-key:", NULL, e2b_refuse, e2b_authenticate_key};
const struct route_dialect E2B_GUEST_DIALECT = {ACCESS_HEADER, NULL, e2b_refuse_guest,
                                                e2b_authenticate_guest};
const struct route_dialect E2B_UNARY_DIALECT = {ACCESS_HEADER, NULL, rpc_refuse, authenticate_rpc};
const struct route_dialect E2B_STREAM_DIALECT = {ACCESS_HEADER, NULL, rpc_refuse, authenticate_rpc};

static void check_health(void *owner, struct request *request)
{
    if (e2b_session(owner, request))
        e2b_respond(request, 204, NULL);
}

/* By a part of the path. The first that matches counts. */
static const char *const ALTERNATIVES[][2] = {
    {"e2b/", "E2B_API_URL and E2B_SANDBOX_URL end in /e2b just once"},
    {"templates", "a template is an image, which an admin builds with `deskbox image build`"},
    {"secrets", "an admin stores secrets with PUT /v1/secrets/NAME, and a policy names them"},
    {"logs", "each session has a replay; see GET /v1/replays/ID/events"},
    {"events", "start the server with --webhook, or follow /v1/events"},
    {"teams", "the token decides the project; see GET /v1/whoami"},
    {"api-keys", "an admin makes tokens with POST /v1/tokens"},
    {"access-tokens", "an admin makes tokens with POST /v1/tokens"},
    {"", "/openapi.json lists its own routes, and docs/coming-from.md those of E2B that it has"},
};

static void refuse(struct e2b *e2b, struct request *request, const struct error *err)
{
    if (rpc_is_call(request))
        rpc_refuse(e2b, request, err);
    else
        respond_error(request, err);
}

static void refuse_operation(void *owner, struct request *request)
{
    const char *path = request->path + strlen(E2B);
    size_t i = 0;
    while (!strstr(path, ALTERNATIVES[i][0]))
        i++;
    refuse(owner, request,
           ERROR(ERROR_UNSUPPORTED, "Deskbox lacks this operation on %.100s: %s", path,
                 ALTERNATIVES[i][1]));
}

/* The SDKs cannot show an error in our own form, and would take a 404 for a missing sandbox. */
static void refuse_address(void *owner, struct request *request)
{
    refuse(owner, request,
           ERROR(ERROR_BAD_REQUEST,
                 "E2B_API_URL and E2B_SANDBOX_URL must be the server's address followed by " E2B));
}

#define REFUSAL(verb, pattern, handler)                                                \
    {                                                                                  \
        verb, pattern, ROLES_PUBLIC, handler, BODY_STREAM, .dialect = &E2B_API_DIALECT \
    }

static const struct route FIRST_ROUTES[] = {
    REFUSAL("DELETE", E2B "/templates/tags", refuse_operation), /* "tags" names no template */
    {0},
};

static const struct route LAST_ROUTES[] = {
    E2B_GUEST("GET", "/health", check_health, BODY_NONE),
    REFUSAL("GET", E2B "/{rest...}", refuse_operation),
    REFUSAL("POST", E2B "/{rest...}", refuse_operation),
    REFUSAL("PUT", E2B "/{rest...}", refuse_operation),
    REFUSAL("PATCH", E2B "/{rest...}", refuse_operation),
    REFUSAL("DELETE", E2B "/{rest...}", refuse_operation),
    REFUSAL("POST", "/sandboxes{rest...}", refuse_address),
    REFUSAL("GET", "/v2/sandboxes", refuse_address),
    REFUSAL("POST", "/v2/sandboxes{rest...}", refuse_address),
    REFUSAL("POST", "/process.Process/{method}", refuse_address),
    REFUSAL("POST", "/filesystem.Filesystem/{method}", refuse_address),
    {0},
};

void e2b_add_routes(struct http *http, struct e2b *e2b)
{
    static const struct route *const TABLES[] = {
        FIRST_ROUTES,      e2b_process_routes, e2b_file_routes, e2b_control_routes,
        e2b_volume_routes, e2b_code_routes,    LAST_ROUTES};
    for (size_t i = 0; i < ARRAY_SIZE(TABLES); i++)
        http_add_routes(http, TABLES[i], e2b);
    if (e2b->ports) /* not when the routes are only being listed */
        e2b->ports->traffic_judge = (struct traffic_judge){e2b_admits_traffic, e2b};
}
