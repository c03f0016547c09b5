#include "server/daemon/http/request.h"

#include "common/percent.h"
#include "common/text.h"
#include "server/daemon/http/connections.h"
#include "server/protocol/limits.h"

#include <inttypes.h>

static const struct {
    enum lws_token_indexes token;
    const char *verb;
} VERBS[] = {
    {WSI_TOKEN_GET_URI, "GET"},         {WSI_TOKEN_POST_URI, "POST"},
    {WSI_TOKEN_PUT_URI, "PUT"},         {WSI_TOKEN_DELETE_URI, "DELETE"},
    {WSI_TOKEN_HEAD_URI, "HEAD"},       {WSI_TOKEN_PATCH_URI, "PATCH"},
    {WSI_TOKEN_OPTIONS_URI, "OPTIONS"},
};

char *request_header(const struct request *request, enum lws_token_indexes header)
{
    int length = lws_hdr_total_length(request->wsi, header);
    if (length <= 0)
        return NULL;
    char *value = xcalloc(1, (size_t)length + 2);
    lws_hdr_copy(request->wsi, value, length + 2, header);
    return value;
}

char *request_custom_header(const struct request *request, const char *name)
{
    int length = lws_hdr_custom_length(request->wsi, name, (int)strlen(name));
    if (length <= 0)
        return NULL;
    AUTO_FREE char *value = xcalloc(1, (size_t)length + 2);
    lws_hdr_custom_copy(request->wsi, value, length + 2, name, (int)strlen(name));
    return xstrdup(text_trim(value, " \t"));
}

static json_t *read_queries(struct lws *wsi)
{
    json_t *queries = json_object();
    int capacity = lws_hdr_total_length(wsi, WSI_TOKEN_HTTP_URI_ARGS) + 2;
    AUTO_FREE char *pair = xmalloc((size_t)capacity);
    for (int i = 0; lws_hdr_copy_fragment(wsi, pair, capacity, WSI_TOKEN_HTTP_URI_ARGS, i) >= 0;
         i++) {
        char *value = pair;
        const char *name = strsep(&value, "=");
        if (*name && !json_object_get(queries, name))
            json_object_set_new(queries, name, json_array());
        json_array_append_new(json_object_get(queries, name),
                              json_escaped_text(value ? value : ""));
    }
    return queries;
}

struct request *request_new(struct http *http, struct lws *wsi)
{
    struct request *request = NEW(struct request);
    *request = (struct request){.http = http, .wsi = wsi, .held = true, .file = -1};
    for (size_t i = 0; i < ARRAY_SIZE(VERBS) && !request->path; i++) {
        request->verb = VERBS[i].verb;
        request->path = request_header(request, VERBS[i].token);
    }
    if (!request->path)
        request->path = xstrdup("/");
    request->queries = read_queries(wsi);
    request->parts = json_object();
    return request;
}

static void request_free(struct request *request)
{
    free(request->path);
    free(request->key);
    free(request->secret);
    free(request->base_url);
    free(request->intake.refusal);
    json_decref(request->queries);
    json_decref(request->parts);
    json_decref(request->body);
    buffer_free(&request->input);
    buffer_free(&request->headers);
    buffer_free(&request->output);
    fd_close(&request->file);
    free(request);
}

void request_handle(struct request *request)
{
    request->route->handle(request->route_owner, request);
}

void request_detach(struct request *request)
{
    intake_close(&request->intake);
    http_connection_set_request(STEAL(request->wsi), NULL);
    if (!request->held)
        request_free(request);
    else if (request->ops && request->ops->on_leave)
        request->ops->on_leave(request->owner);
}

void request_release(struct request *request)
{
    request->held = false;
    request->ops = NULL;
    if (!request->wsi)
        request_free(request);
}

void request_watch(struct request *request, const struct request_ops *ops, void *owner)
{
    request->ops = ops;
    request->owner = owner;
}

const struct limits *request_limits(const struct request *request)
{
    return request->http->config.limits;
}

bool request_check_token(const struct request *request, struct error *err)
{
    const struct http *http = request->http;
    return !*request->token.id || http->ops->check_token(http->owner, request->token.id, err);
}

const struct token *request_token(const struct request *request)
{
    return &request->token;
}

const char *request_part(const struct request *request, const char *name)
{
    return json_get_string(request->parts, name, NULL);
}

const char *request_query(const struct request *request, const char *name)
{
    return json_string_value(json_array_get(json_object_get(request->queries, name), 0));
}

json_t *request_queries(const struct request *request)
{
    return request->queries;
}

char *request_query_string(const struct request *request)
{
    AUTO_BUFFER struct buffer query = {0};
    const char *name;
    json_t *values;
    json_object_foreach(request->queries, name, values) {
        buffer_append_text(&query, query.length ? "&" : "");
        percent_encode(&query, name, PERCENT_UNRESERVED);
        buffer_put_u8(&query, '=');
        percent_encode(&query, request_query(request, name), PERCENT_UNRESERVED);
    }
    return xstrdup(buffer_text(&query));
}

bool request_query_number(const struct request *request, const char *name, uint64_t maximum,
                          uint64_t *value, struct error *err)
{
    const char *text = request_query(request, name);
    return !text || text_to_unsigned(text, maximum, value) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "%s must be a whole number up to %" PRIu64 ", not \"%.40s\"", name, maximum,
                     text);
}

bool request_list_limit(const struct request *request, size_t *limit, struct error *err)
{
    const struct limits *limits = request_limits(request);
    const char *text = request_query(request, "limit");
    uint64_t value = (uint64_t)limits->list_default_items;
    if (text && (!text_to_unsigned(text, (uint64_t)limits->list_items, &value) || value == 0))
        return error_set(err, ERROR_BAD_REQUEST,
                         "limit must be a whole number from 1 to %" PRId64
                         ", not \"%.40s\" (limit list_items)",
                         limits->list_items, text);
    *limit = value;
    return true;
}

bool request_page(const struct request *request, struct page *page, struct error *err)
{
    page->cursor = 0;
    return request_query_number(request, "cursor", INT64_MAX, &page->cursor, err) &&
           request_list_limit(request, &page->limit, err);
}

json_t *request_body(const struct request *request)
{
    return request->body;
}

const char *request_project(const struct request *request)
{
    return request->token.project;
}

const char *request_key(const struct request *request)
{
    return request->key;
}

const char *request_base_url(const struct request *request)
{
    return request->base_url;
}

int64_t request_length(const struct request *request)
{
    return request->length;
}
