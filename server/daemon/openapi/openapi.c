#include "server/daemon/openapi/openapi.h"

#include "common/text.h"
#include "server/daemon/openapi/shapes.h"
#include "server/protocol/methods.h"
#include "server/protocol/token.h"

#include <ctype.h>

/* "/console/{file...}" becomes "/console/{file}". */
static char *path_of(const char *pattern)
{
    const char *dots = strstr(pattern, "...");
    return dots ? xasprintf("%.*s}", (int)(dots - pattern), pattern) : xstrdup(pattern);
}

static json_t *named(const char *type)
{
    return json_pack("{ss+}", "$ref", "#/components/schemas/", type);
}

/* Steals `schema`. */
static void add_parameter(json_t *parameters, const char *name, const char *place, bool required,
                          json_t *schema)
{
    json_t *parameter = json_pack("{ss ss sb so}", "name", name, "in", place, "required", required,
                                  "schema", schema);
    if (text_equal(json_get_string(json_object_get(schema, "items"), "type", NULL), "integer"))
        json_object_set(parameter, "explode", json_false());
    json_array_append_new(parameters, parameter);
}

static json_t *parameters_of(const json_t *shapes, const json_t *entry, const char *path)
{
    json_t *parameters = json_array();
    for (const char *at = path; (at = strchr(at, '{')); at++) {
        AUTO_FREE char *name = xstrndup(at + 1, strcspn(at + 1, "}"));
        add_parameter(parameters, name, "path", true, json_pack("{ss}", "type", "string"));
    }
    json_auto_t *type = json_object();
    json_object_update(type, json_object_get(entry, "query"));
    if (json_object_get(entry, "lists"))
        json_object_set_new(type, "...", json_string("PageQuery"));
    json_auto_t *query = shapes_schema(shapes, type);
    const char *name;
    json_t *schema;
    json_object_foreach(json_object_get(query, "properties"), name, schema)
        add_parameter(parameters, name, "query",
                      json_array_has_string(json_object_get(query, "required"), name),
                      json_incref(schema));
    if (json_get_boolean(entry, "keyed", false))
        add_parameter(parameters, "Idempotency-Key", "header", false,
                      json_pack("{ss}", "type", "string"));
    return parameters;
}

static json_t *json_content(json_t *schema)
{
    return json_pack("{s{so}}", "application/json", "schema", schema);
}

/* NULL if the answer is never JSON. */
static json_t *answer_schema(const json_t *shapes, const json_t *entry)
{
    const char *item = json_get_string(entry, "lists", NULL);
    json_auto_t *type = item ? json_pack("{ss++ ss}", "items", "[", item, "]", "...", "Page")
                             : json_incref(json_object_get(entry, "gives"));
    json_t *schema = type ? shapes_schema(shapes, type) : NULL, *other;
    const char *field;
    json_object_foreach(json_object_get(entry, "when"), field, other)
        schema =
            json_pack("{s[oo] ss}", "anyOf", schema, shapes_schema(shapes, other), "x-when", field);
    return schema;
}

static json_t *responses_of(const json_t *shapes, const json_t *entry, const struct route *route)
{
    json_t *responses = json_pack("{s{ss}}", "default", "$ref", "#/components/responses/Error");
    if (route->body == BODY_SOCKET) {
        json_object_set_new(responses, "101", json_pack("{ss}", "description", "A WebSocket"));
        return responses;
    }
    json_t *schema = answer_schema(shapes, entry), *media;
    json_t *content = schema ? json_content(schema) : json_object();
    size_t index;
    json_array_foreach(json_object_get(entry, "media"), index, media)
        json_object_set_new(content, json_string_value(media), json_object());
    AUTO_FREE char *status = xasprintf("%d", (int)json_get_integer(entry, "status", 200));
    json_object_set_new(responses, status,
                        json_pack("{ss so}", "description", "Success", "content", content));
    return responses;
}

static json_t *body_of(const json_t *shapes, const json_t *entry, const struct route *route)
{
    if (route->body == BODY_JSON || json_object_get(entry, "takes"))
        return json_pack("{so}", "content",
                         json_content(shapes_body(shapes, entry, route->fields)));
    return route->body == BODY_STREAM ? json_pack("{s{s{}}}", "content", "application/octet-stream")
                                      : NULL;
}

static json_t *add_operation(json_t *paths, const json_t *shapes, const json_t *entry,
                             const struct route *route)
{
    AUTO_FREE char *path = path_of(route->pattern);
    AUTO_FREE char *roles = roles_names(route->roles);
    json_t *operation =
        json_pack("{sO* ss ss sb so so* so}", "operationId", json_object_get(entry, "name"),
                  "summary", route->summary, "x-roles", roles, "x-safe",
                  json_get_boolean(entry, "safe", text_equal(route->verb, "GET")), "parameters",
                  parameters_of(shapes, entry, path), "requestBody", body_of(shapes, entry, route),
                  "responses", responses_of(shapes, entry, route));
    if (route->roles == ROLES_PUBLIC)
        json_object_set_new(operation, "security", json_array());
    AUTO_FREE char *verb = xstrdup(route->verb);
    for (char *at = verb; *at; at++)
        *at = (char)tolower(*at);
    if (!json_object_get(paths, path))
        json_object_set_new(paths, path, json_object());
    json_object_set_new(json_object_get(paths, path), verb, operation);
    return operation;
}

static void add_route(json_t *paths, const json_t *shapes, const struct route *route)
{
    AUTO_FREE char *path = path_of(route->pattern);
    AUTO_FREE char *key = xasprintf("%s %s", route->verb, path);
    add_operation(paths, shapes, json_object_get(json_object_get(shapes, "routes"), key), route);
}

static void add_method(json_t *paths, const json_t *shapes, const struct method *method)
{
    AUTO_FREE char *pattern = xasprintf("/v1/sessions/{id}/%s", method->name);
    struct route route = {"POST",    pattern,         method->roles, NULL,
                          BODY_JSON, method->summary, method->fields};
    json_auto_t *entry =
        json_pack("{ss sb sb s{ss}}", "name", method->name, "keyed", true, "safe",
                  method->flags & METHOD_SEES, "takes", "observe", "boolean|ScreenshotOptions");
    json_object_update_recursive(entry, shapes_of_method(shapes, method->name));
    json_object_set_new(add_operation(paths, shapes, entry, &route), "x-method",
                        json_string(method->name));
}

/* "page.text" gives "PageTextEvent". */
static char *event_name(const char *type)
{
    AUTO_BUFFER struct buffer name = {0};
    for (const char *at = type; *at; at++)
        if (isalpha(*at))
            buffer_put_u8(&name, (uint8_t)(at > type && isalpha(at[-1]) ? *at : toupper(*at)));
    return xasprintf("%sEvent", buffer_text(&name));
}

static json_t *schemas_of(const json_t *shapes)
{
    json_t *schemas = json_object(), *events = json_array(), *type;
    const char *key;
    json_object_foreach(json_object_get(shapes, "types"), key, type)
        json_object_set_new(schemas, key, shapes_schema(shapes, type));
    json_object_foreach(json_object_get(shapes, "events"), key, type) {
        AUTO_FREE char *name = event_name(key);
        json_auto_t *event =
            json_pack("{ss+ sO ss}", "type", "=", key, "data", type, "...", "EventHead");
        json_object_set_new(schemas, name, shapes_schema(shapes, event));
        json_array_append_new(events, named(name));
    }
    json_object_set_new(schemas, "Event", json_pack("{so}", "anyOf", events));
    return schemas;
}

/* {code: status} */
static json_t *error_codes(void)
{
    json_t *codes = json_object();
    for (enum error_code code = 0; code <= ERROR_UNAVAILABLE; code++)
        json_object_set_new(codes, error_name(code), json_integer(error_http_status(code)));
    return codes;
}

json_t *openapi_document(const struct http *http)
{
    json_auto_t *shapes = shapes_read();
    json_t *paths = json_object();
    for (size_t i = 0; i < http->table_count; i++)
        for (const struct route *route = http->tables[i].routes; route->pattern; route++)
            if (route->summary && !text_ends_with(route->pattern, "{method}"))
                add_route(paths, shapes, route);
    for (const struct method *method = METHODS; method->name; method++)
        if (!(method->flags & METHOD_HIDDEN))
            add_method(paths, shapes, method);
    json_t *error = json_pack(
        "{ss so s{s{ss s{ss}}} so}", "description",
        "An error. A method's has `performed`: no, partly or unknown. More codes may come",
        "x-codes", error_codes(), "headers", "Retry-After", "description",
        "With status 503: the seconds to wait", "schema", "type", "integer", "content",
        json_content(named("Error")));
    return json_pack("{ss s{ss ss} so s[{s[]}] s{so s{so} s{s{ss ss}}} so}", "openapi", "3.1.0",
                     "info", "title", "Deskbox", "version", PACKAGE_VERSION, "paths", paths,
                     "security", "token", "components", "schemas", schemas_of(shapes), "responses",
                     "Error", error, "securitySchemes", "token", "type", "http", "scheme", "bearer",
                     "x-limits", limits_describe());
}

static void get_openapi(void *owner, struct request *request)
{
    respond_json(request, 200, openapi_document(owner));
}

const struct route openapi_routes[] = {
    {"GET", "/openapi.json", ROLES_ANY, get_openapi, BODY_NONE, "This reference, as OpenAPI 3.1"},
    {0},
};
