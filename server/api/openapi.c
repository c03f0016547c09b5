#include "server/api/openapi.h"

#include "common/text.h"
#include "server/api/router.h"
#include "server/worker/methods.h"

#include <ctype.h>

/* "/console/{file...}" becomes "/console/{file}". */
static char *path_of(const char *pattern)
{
    const char *dots = strstr(pattern, "...");
    return dots ? xasprintf("%.*s}", (int)(dots - pattern), pattern) : xstrdup(pattern);
}

static json_t *path_parameters(const char *path)
{
    json_t *parameters = json_array();
    for (const char *at = path; (at = strchr(at, '{')); at++)
        json_array_append_new(parameters, json_pack("{ss% ss sb s{ss}}", "name", at + 1,
                                                    strcspn(at + 1, "}"), "in", "path", "required",
                                                    true, "schema", "type", "string"));
    return parameters;
}

static json_t *json_content(json_t *schema)
{
    return json_pack("{s{so}}", "application/json", "schema", schema);
}

static json_t *add_operation(json_t *paths, const struct route *route)
{
    AUTO_FREE char *path = path_of(route->pattern);
    AUTO_FREE char *roles = roles_names(route->roles);
    json_t *operation = json_pack(
        "{ss ss so s{s{ss} s{ss so}}}", "summary", route->summary, "x-roles", roles, "parameters",
        path_parameters(path), "responses", route->body == BODY_SOCKET ? "101" : "2XX",
        "description", route->body == BODY_SOCKET ? "A WebSocket" : "Success", "default",
        "description", "An error", "content",
        json_content(json_pack("{ss}", "$ref", "#/components/schemas/Error")));
    if (route->roles == ROLES_PUBLIC)
        json_object_set_new(operation, "security", json_array());
    if (route->body == BODY_JSON) {
        json_t *schema =
            route->fields ? fields_schema(route->fields) : json_pack("{ss}", "type", "object");
        json_object_set_new(operation, "requestBody",
                            json_pack("{so}", "content", json_content(schema)));
    }
    AUTO_FREE char *verb = xstrdup(route->verb);
    for (char *at = verb; *at; at++)
        *at = (char)tolower(*at);
    if (!json_object_get(paths, path))
        json_object_set_new(paths, path, json_object());
    json_object_set_new(json_object_get(paths, path), verb, operation);
    return operation;
}

static void add_method(json_t *paths, const struct method *method)
{
    AUTO_FREE char *pattern = xasprintf("/v1/sessions/{id}/%s", method->name);
    struct route route = {"POST",    pattern,         method->roles, NULL,
                          BODY_JSON, method->summary, method->fields};
    json_object_set_new(add_operation(paths, &route), "x-method", json_string(method->name));
}

json_t *openapi_document(void)
{
    json_t *paths = json_object();
    for (const struct route *const *table = ROUTE_TABLES; *table; table++)
        for (const struct route *route = *table; route->pattern; route++)
            if (route->summary && !text_ends_with(route->pattern, "{method}"))
                add_operation(paths, route);
    for (const struct method *method = METHODS; method->name; method++)
        if (!(method->flags & METHOD_HIDDEN))
            add_method(paths, method);
    json_t *error =
        json_pack("{ss s{s{ss s{s{ss} s{ss} s{s[sss]}}}}}", "type", "object", "properties", "error",
                  "type", "object", "properties", "code", "type", "string", "message", "type",
                  "string", "performed", "enum", "no", "partly", "unknown");
    return json_pack("{ss s{ss ss} so s[{s[]}] s{s{so} s{s{ss ss}}}}", "openapi", "3.1.0", "info",
                     "title", "Deskbox", "version", PACKAGE_VERSION, "paths", paths, "security",
                     "token", "components", "schemas", "Error", error, "securitySchemes", "token",
                     "type", "http", "scheme", "bearer");
}
