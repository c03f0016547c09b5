/* What the server says of itself, and the console's files. */
#include "server/api/routes.h"

#include "server/api/assets.h"
#include "server/api/openapi.h"
#include "server/metrics/metrics.h"
#include "server/session/sessions.h"
#include "server/store/database.h"

static void get_health(struct server *server, struct request *request)
{
    struct error err;
    bool sound = database_check(server->database, &err);
    respond_outcome(request, sound ? json_pack("{sb}", "ok", true) : NULL, &err);
}

static void get_info(struct server *server, struct request *request)
{
    const struct server_config *config = server->config;
    json_t *levels = json_array();
    for (size_t i = 0; i < config->level_count; i++)
        json_array_append_new(levels, json_string(isolation_name(config->levels[i])));
    json_t *info = json_pack("{ss so so}", "version", PACKAGE_VERSION, "isolation", levels,
                             "limits", limits_to_json(&config->limits));
    sessions_describe(server->sessions, info);
    respond_json(request, 200, info);
}

static void get_metrics(struct server *server, struct request *request)
{
    if (*request_token(request)->session) {
        respond_error(request, ERROR(ERROR_FORBIDDEN, "a token for one session gets no metrics"));
        return;
    }
    AUTO_BUFFER struct buffer text = {0};
    metrics_write(server->metrics, &text);
    respond_bytes(request, "text/plain; version=0.0.4", text.data, text.length);
}

static void get_openapi(struct server *server, struct request *request)
{
    respond_json(request, 200, openapi_document());
}

static void get_asset(struct server *server, struct request *request)
{
    assets_answer(server->assets, server->config->embed_origins, request,
                  request_part(request, "file"));
}

/* Relative, so that it works under a reverse proxy's path prefix. */
static void go_to_console(struct server *server, struct request *request)
{
    respond_header(request, "Location", "console/");
    respond_json(request, 302, json_object());
}

const struct route server_routes[] = {
    {"GET", "/healthz", ROLES_PUBLIC, get_health, BODY_NONE,
     "Answers 200 while the server runs and its database is sound"},
    {"GET", "/v1/info", ROLES_ANY, get_info, BODY_NONE, "The version, isolation levels and limits"},
    {"GET", "/metrics", ROLE_ADMIN | ROLE_VIEWER, get_metrics, BODY_NONE,
     "Metrics, for Prometheus"},
    {"GET", "/openapi.json", ROLES_ANY, get_openapi, BODY_NONE, "This reference, as OpenAPI 3.1"},
    {"GET", "/console/{file...}", ROLES_PUBLIC, get_asset, BODY_NONE, "The console"},
    {"GET", "/console", ROLES_PUBLIC, go_to_console, BODY_NONE},
    {"GET", "/", ROLES_PUBLIC, go_to_console, BODY_NONE},
    {0},
};
