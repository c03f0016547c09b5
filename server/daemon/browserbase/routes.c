/* The table of routes, the form of their errors, and what to use in place of those that Deskbox
 * lacks. */
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/browserbase/handlers.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/status.h"
#include "server/protocol/jobs.h"

static json_t *translate_error(struct request *request, int status, const struct error *err)
{
    /* Stagehand says only that it failed to create a session. */
    if (request->route->handle == browserbase_create_session)
        log_info("refused a session through Browserbase's API: %s", err->message);
    /* The SDK would repeat these, which only a person or a new session can change. */
    if (err->code == ERROR_HUMAN_IN_CONTROL || err->code == ERROR_RECORDING_FAILED)
        respond_header(request, "X-Should-Retry", "false");
    return json_pack("{si ss ss so}", "statusCode", status, "error", status_text(status), "code",
                     error_name(err->code), "message", json_lossy_text(err->message));
}

/* A list is a page until it leaves, so that a fleet can gather it like any other. */
static json_t *translate_page(struct request *request, const json_t *page)
{
    const json_t *missing = json_object_get(page, "missing_nodes");
    for (size_t i = 0; i < json_array_size(missing); i++)
        respond_header(request, "X-Deskbox-Missing-Node",
                       json_string_value(json_array_get(missing, i)));
    return json_incref(json_object_get(page, "items"));
}

static json_t *translate(struct request *request, int status, json_t *body)
{
    json_auto_t *ours = body;
    struct error err;
    if (outcome_failed(ours, &err))
        return translate_error(request, status, &err);
    return json_object_get(ours, "items") ? translate_page(request, ours) : STEAL(ours);
}

/* By a part of the path. The first that matches counts. */
static const char *const ALTERNATIVES[][2] = {
    {"v1/v1/", "leave /v1 out of the base URL, which ends in /browserbase"},
    {"recording", "each session has a replay; see GET /v1/replays/ID/export"},
    {"replays", "each session has a replay; see GET /v1/replays/ID/export"},
    {"contexts", "a context is saved by a session that has it with persist: true"},
    {"downloads", "a download goes when its time is up, or with its session's replay"},
    {"projects", "the token decides the project; see GET /v1/whoami and /v1/projects/NAME/quota"},
    {"navigation-policies", "an admin stores policies with PUT /v1/policies/NAME, and "
                            "browserSettings.riskPolicyId names one"},
    {"secrets", "an admin stores secrets with PUT /v1/secrets/NAME, and a policy names them"},
    {"certificates", "start the server with --upstream-ca"},
    {"webhooks", "start the server with --webhook, or follow /v1/events"},
    {"webdriver", "there is no Selenium; connect over CDP, at connectUrl"},
    {"", "it runs no agents, functions, searches or fetches; create a session and drive it"},
};

static void refuse_operation(void *owner, struct request *request)
{
    const char *path = request_part(request, "rest");
    size_t i = 0;
    while (!strstr(path, ALTERNATIVES[i][0]))
        i++;
    respond_error(request, ERROR(ERROR_UNSUPPORTED, "Deskbox lacks this operation on /%.100s: %s",
                                 path, ALTERNATIVES[i][1]));
}

static const struct route_dialect DIALECT = {"x-bb-api-key:", translate};

/* These have no summary, as their reference is Browserbase's and not /openapi.json. An operator may
 * use none, since a connectUrl carries an agent's token. */
#define ROUTE(verb, path, handler, body)                                           \
    {                                                                              \
        verb, BROWSERBASE path, ROLES_AUTOMATE, handler, body, .dialect = &DIALECT \
    }
#define LACKING(verb)                                                                \
    {                                                                                \
        verb, "/browserbase/{rest...}", ROLES_PUBLIC, refuse_operation, BODY_STREAM, \
            .dialect = &DIALECT                                                      \
    }

const struct route browserbase_routes[] = {
    ROUTE("POST", "/sessions", browserbase_create_session, BODY_JSON),
    ROUTE("GET", "/sessions", browserbase_list_sessions, BODY_NONE),
    ROUTE("GET", "/sessions/{id}", browserbase_get_session, BODY_NONE),
    ROUTE("POST", "/sessions/{id}", browserbase_release_session, BODY_JSON),
    ROUTE("GET", "/sessions/{id}/debug", browserbase_debug_session, BODY_NONE),
    ROUTE("GET", "/sessions/{id}/downloads", browserbase_zip_downloads, BODY_NONE),
    ROUTE("POST", "/sessions/{id}/uploads", browserbase_upload, BODY_STREAM),
    ROUTE("GET", "/sessions/{id}/logs", browserbase_list_logs, BODY_NONE),
    ROUTE("GET", "/downloads", browserbase_list_downloads, BODY_NONE),
    ROUTE("GET", "/downloads/{id}", browserbase_get_download, BODY_NONE),
    ROUTE("POST", "/contexts", browserbase_create_context, BODY_JSON),
    ROUTE("GET", "/contexts/{name}", browserbase_get_context, BODY_NONE),
    ROUTE("DELETE", "/contexts/{name}", browserbase_delete_context, BODY_NONE),
    ROUTE("POST", "/extensions", browserbase_upload_extension, BODY_STREAM),
    ROUTE("GET", "/extensions/{name}", browserbase_get_extension, BODY_NONE),
    ROUTE("DELETE", "/extensions/{name}", browserbase_delete_extension, BODY_NONE),
    LACKING("GET"),
    LACKING("POST"),
    LACKING("PUT"),
    LACKING("PATCH"),
    LACKING("DELETE"),
    {0},
};
