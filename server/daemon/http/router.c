#include "server/daemon/http/router.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/http/connections.h"
#include "server/daemon/http/origin.h"
#include "server/daemon/http/request.h"
#include "server/protocol/fields.h"
#include "server/protocol/token.h"

void http_add_routes(struct http *http, const struct route *routes, void *owner)
{
    if (http->table_count == HTTP_ROUTE_TABLES)
        abort();
    http->tables[http->table_count++] = (struct route_table){routes, owner};
}

/* "{name}" stands for one segment and "{name...}" for all the rest. A final slash is ignored.
 * `parts` may be NULL. */
static bool pattern_matches(const char *pattern, const char *path, json_t *parts)
{
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t name_length = strcspn(++pattern, ".}");
        bool rest = pattern[name_length] == '.';
        size_t length = rest ? strlen(path) : strcspn(path, "/");
        if (length == 0 && !rest)
            return false;
        if (parts)
            json_object_setn_new(parts, pattern, name_length, json_lossy(path, length));
        path += length;
        pattern = strchr(pattern, '}') + 1;
    }
    return !*path || text_equal(path, "/");
}

/* What to tell a client that has been given the wrong address for this server. */
static const char *address_advice(const struct request *request, const char *otherwise)
{
    if (!request->wsi || request->http->config.tokenless)
        return otherwise;
    AUTO_FREE char *key = request_custom_header(request, "x-bb-api-key:");
    if (key && !text_after(request->path, "/browserbase/"))
        return "; Browserbase's SDK needs the server's address followed by /browserbase";
    if (text_after(request->path, "/v1/v1/"))
        return "; give the client the server's address without /v1";
    if (text_after(request->path, "/json") ||
        (request->upgrading && !text_after(request->path, "/v1/")))
        return "; a CDP client connects to /v1/connect";
    return otherwise;
}

static bool find_route(struct request *request, struct error *err)
{
    const char *verb = text_equal(request->verb, "HEAD") ? "GET" : request->verb;
    const struct route *near = NULL;
    for (const struct route_table *table = request->http->tables;
         table < request->http->tables + request->http->table_count; table++)
        for (const struct route *route = table->routes; route->pattern; route++) {
            if (!pattern_matches(route->pattern, request->path, NULL))
                continue;
            if (text_equal(route->verb, verb) &&
                (route->body == BODY_SOCKET) == request->upgrading) {
                request->route = route;
                request->route_owner = table->owner;
                return pattern_matches(route->pattern, request->path, request->parts);
            }
            near = near ? near : route;
        }
    if (near)
        return error_set(err, ERROR_BAD_REQUEST, "%.200s takes %s, not %s%s", request->path,
                         near->body == BODY_SOCKET ? "a WebSocket" : near->verb,
                         request->upgrading ? "a WebSocket" : request->verb,
                         address_advice(request, ""));
    return error_set(err, ERROR_NOT_FOUND, "there is no route %.200s%s", request->path,
                     address_advice(request, "; /openapi.json lists them"));
}

/* Browsers cannot add a header to a WebSocket, nor Puppeteer to its discovery request. */
static bool takes_token_in_url(const struct route *route)
{
    return route->body == BODY_SOCKET || strstr(route->pattern, "/json/") ||
           text_ends_with(route->pattern, "/cdp/json");
}

static bool authenticate(struct request *request, struct error *err)
{
    AUTO_FREE char *header = request_header(request, WSI_TOKEN_HTTP_AUTHORIZATION);
    const struct route_dialect *dialect = request->route->dialect;
    const char *own_header = dialect ? dialect->token_header : NULL;
    AUTO_FREE char *key =
        own_header && !request->hops ? request_custom_header(request, own_header) : NULL;
    const char *secret = NULL, *ticket = NULL;
    if (request->hops)
        secret = request->secret;
    else if (key)
        secret = key;
    else if (header && strncasecmp(header, "Bearer ", 7) == 0)
        secret = header + 7 + strspn(header + 7, " ");
    else if (takes_token_in_url(request->route) && !(ticket = request_query(request, "ticket")))
        secret = request_query(request, "token");
    if (dialect && dialect->authenticate)
        return dialect->authenticate(request->route_owner, request, secret, err);
    if (!secret && !ticket && !request->http->config.tokenless)
        return error_set(err, ERROR_UNAUTHORIZED, "send the header \"%s TOKEN\"%s",
                         own_header ?: "Authorization: Bearer",
                         takes_token_in_url(request->route) ? ", or add ?token=TOKEN"
                                                            : address_advice(request, ""));
    return request->http->ops->authenticate(request->http->owner, request, secret, ticket, err);
}

/* With ?project=, the first admin token becomes an admin of that project for this request. */
static bool choose_project(struct request *request, struct error *err)
{
    const char *project = request_query(request, "project");
    if (!project)
        return true;
    if (!token_check_project(&request->token, project, err))
        return false;
    request->token.crosses_projects = false;
    return text_copy(request->token.project, sizeof(request->token.project), project);
}

static bool authorize(struct request *request, struct error *err)
{
    const struct route *route = request->route;
    if (route->roles == ROLES_PUBLIC)
        return true;
    AUTO_FREE char *what = xasprintf("%s %s", route->verb, route->pattern);
    return authenticate(request, err) &&
           token_choose_role(&request->token, route->roles, what, err) &&
           choose_project(request, err);
}

/* libwebsockets ends the request line at an escaped line break too. It would cut the address short
 * there, and read the rest as a header. Such a line is left without its HTTP version. */
static bool check_request_line(struct request *request, struct error *err)
{
    if (lws_hdr_total_length(request->wsi, WSI_TOKEN_HTTP) > 0)
        return true;
    request->last_on_connection = true;
    return error_set(err, ERROR_BAD_REQUEST,
                     "a name or value in an address cannot hold a line break");
}

static bool read_framing(struct request *request, struct error *err)
{
    AUTO_FREE char *wish = request_header(request, WSI_TOKEN_CONNECTION);
    bool sound = intake_open(request, err);
    request->last_on_connection |= wish && strcasestr(wish, "close");
    return sound;
}

static bool check_length(struct request *request, struct error *err)
{
    const struct http_config *config = &request->http->config;
    int64_t most = request->route->roles == ROLES_PUBLIC ? config->public_body_bytes
                                                         : config->limits->call_bytes;
    return request_limit_body(request, (uint64_t)most, "call_bytes", err) ||
           request->route->body == BODY_STREAM;
}

static bool read_key(struct request *request, struct error *err)
{
    static const char NAME[] = "idempotency-key:";
    char key[LIMIT_IDEMPOTENCY_KEY + 2];
    if (lws_hdr_custom_length(request->wsi, NAME, sizeof(NAME) - 1) <= 0)
        return true;
    if (lws_hdr_custom_copy(request->wsi, key, sizeof(key), NAME, sizeof(NAME) - 1) < 0)
        return error_set(err, ERROR_BAD_REQUEST, "Idempotency-Key may have %d characters",
                         LIMIT_IDEMPOTENCY_KEY);
    text_make_printable(key);
    request->key = xstrdup(key + strspn(key, " "));
    return true;
}

static bool check_fields(struct request *request, struct error *err)
{
    const struct field *fields = request->route->fields;
    return !fields || fields_check_within(fields, request->body, request_limits(request), err);
}

static bool parse_body(struct request *request, struct error *err)
{
    const struct buffer *input = &request->input;
    /* An empty PUT is most likely a file that the client could not read, and would wipe a setting.
     */
    if (input->length == 0 && text_equal(request->route->verb, "PUT"))
        return error_set(err, ERROR_BAD_REQUEST, "the body is empty; send {} for the defaults");
    request->body = input->length ? fields_parse(input->data, input->length, err) : json_object();
    if (!request->body)
        return false;
    if (!json_is_object(request->body))
        return error_set(err, ERROR_BAD_REQUEST, "the body must be a JSON object");
    return check_fields(request, err);
}

void router_run_again(struct request *request, const char *verb)
{
    struct error err;
    const char *own_verb = request->verb;
    request->verb = verb;
    json_object_clear(request->parts);
    bool found = find_route(request, &err);
    request->verb = own_verb;
    if (found && request->route->body == BODY_STREAM)
        found = error_set(&err, ERROR_UNSUPPORTED, "a streamed body cannot be passed on");
    if (found && authorize(request, &err) && check_fields(request, &err) &&
        (!request->wsi || http_connection_admit(request, &err)))
        request->http->ops->dispatch(request->http->owner, request);
    else
        respond_error(request, &err);
}

static void run_handler(struct request *request)
{
    struct error err;
    request->ops = NULL;
    if (request->route->body == BODY_JSON && !parse_body(request, &err))
        respond_error(request, &err);
    else
        request->http->ops->dispatch(request->http->owner, request);
}

static void on_body_complete(struct request *request)
{
    lws_set_timeout(request->wsi, NO_PENDING_TIMEOUT, 0);
    if (request->route->body != BODY_STREAM)
        run_handler(request);
    else if (request->ops)
        request->ops->on_body(request->owner, NULL, 0);
}

static void on_piece(struct request *request, const void *data, size_t size)
{
    if (request->route->body == BODY_JSON)
        buffer_append(&request->input, data, size);
    else if (request->route->body == BODY_STREAM && size > 0 && request->ops)
        request->ops->on_body(request->owner, data, size);
    if (!request->unread && !request->started)
        on_body_complete(request);
}

static void on_refusal(struct request *request)
{
    const struct request_ops *ops = STEAL(request->ops);
    if (ops && ops->on_leave)
        ops->on_leave(request->owner);
}

static void on_leave_early(void *owner)
{
    struct request *request = owner;
    if (request->wsi)
        respond_error(request, request_why_left(request));
    else
        request_release(request);
}

static void invite_body(struct request *request)
{
    AUTO_FREE char *expect = request_header(request, WSI_TOKEN_HTTP_EXPECT);
    if (!expect || strcasecmp(expect, "100-continue") != 0)
        return;
    buffer_append_text(&request->output, "HTTP/1.1 100 Continue\r\n\r\n");
    if (!request->paused)
        lws_callback_on_writable(request->wsi);
}

void router_on_headers(struct request *request)
{
    static const struct request_ops READING = {.on_leave = on_leave_early};
    struct error err;
    request->intake = (struct intake){on_piece, on_refusal};
    /* A dialect shapes even the first refusals. Not a socket's, which may accept it to do so. */
    bool routed = !request->upgrading && find_route(request, &err);
    if (!read_framing(request, &err) || !check_request_line(request, &err) ||
        !origin_check(request, &err) || !(routed || find_route(request, &err)) ||
        !authorize(request, &err) || !check_length(request, &err) || !read_key(request, &err) ||
        !http_connection_admit(request, &err)) {
        respond_error(request, &err);
        return;
    }
    if (request->route->body == BODY_STREAM)
        run_handler(request);
    else
        request_watch(request, &READING, request);
    if (request->started || !intake_check_readable(request))
        return;
    if (request->unread && !request->upgrading)
        invite_body(request);
    else
        on_body_complete(request);
}
