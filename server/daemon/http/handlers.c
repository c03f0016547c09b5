#include "server/daemon/http/handlers.h"

#include "common/text.h"
#include "server/daemon/http/request.h"
#include "server/protocol/jobs.h"
#include "server/protocol/token.h"

/* What does not read as its field's type stays text, for the check of fields to name. */
static json_t *query_value(const struct field *field, const char *text)
{
    if (!field->name || field->types & FIELD_TEXT)
        return json_string(text);
    if (field->types & FIELD_BOOLEAN && (text_equal(text, "1") || text_equal(text, "0") || !*text))
        return json_boolean(*text != '0');
    bool list = field->types & FIELD_LIST;
    AUTO_FREE char *source = xasprintf(list && *text == '[' ? "%s" : "[%s]", text);
    struct error err;
    json_auto_t *values = fields_parse(source, strlen(source), &err);
    json_t *value = list ? values : json_array_size(values) == 1 ? json_array_get(values, 0) : NULL;
    return value ? json_incref(value) : json_string(text);
}

json_t *route_query_params(const struct request *request, const struct field *fields)
{
    json_t *params = json_object();
    const char *name;
    json_t *values;
    json_object_foreach(request_queries(request), name, values) {
        const struct field *field = fields;
        while (field->name && !text_equal(field->name, name))
            field++;
        if (!text_equal(name, "token") && !text_equal(name, "ticket") &&
            !text_equal(name, "project"))
            json_object_set_new(params, name, query_value(field, request_query(request, name)));
    }
    return params;
}

struct answer {
    struct waiter waiter;
    struct request *request;
    int status;
};

static void on_outcome(void *owner, json_t *outcome)
{
    AUTO_FREE struct answer *answer = owner;
    struct error err;
    if (outcome_failed(outcome, &err))
        respond_error(answer->request, &err);
    else
        respond_json(answer->request, answer->status, json_incref(outcome));
}

struct waiter *route_waiter(struct request *request, int status)
{
    struct answer *answer = NEW(struct answer);
    *answer = (struct answer){{on_outcome, answer}, request, status};
    return &answer->waiter;
}

struct job *route_create_job(struct request *request, const char *kind)
{
    json_auto_t *what = json_pack("[s s O]", kind, request_project(request), request_body(request));
    return jobs_join(request->http->creations, request_token(request)->id, request_key(request),
                     what, route_waiter(request, 201));
}
