#include "server/fleet/forward.h"

#include "common/text.h"
#include "server/api/router.h"
#include "server/fleet/members.h"

/* To the node of a snapshot, a profile or a key takes one; more means that nodes disagree. */
#define HOPS_MAX 3

struct forward {
    struct request *request;
    struct http_call *call;
};

json_t *forward_message(const struct request *request)
{
    return json_pack("{ss ss so sO sO* ss* ss ss si}", "op", "request", "verb",
                     request->route->verb, "path", json_lossy_text(request->path), "queries",
                     request->queries, "body", request->body, "key", request->key, "base_url",
                     request->base_url, "secret", request->secret, "hops", request->hops + 1);
}

void forward_answer(struct request *request, const json_t *answer)
{
    respond_json(request, (int)json_get_integer(answer, "status", 500),
                 json_incref(json_object_get(answer, "body")));
}

static void on_answer(void *owner, json_t *answer, const struct error *err)
{
    AUTO_FREE struct forward *forward = owner;
    if (err)
        respond_error(forward->request, err);
    else
        forward_answer(forward->request, answer);
}

static void on_leave(void *owner)
{
    struct forward *forward = owner;
    http_cancel(forward->call, "the client left");
}

void forward_request(struct fleet *fleet, struct request *request, const char *node)
{
    static const struct request_ops OPS = {.on_leave = on_leave};
    if (request->hops >= HOPS_MAX) {
        respond_error(request, ERROR(ERROR_UNAVAILABLE,
                                     "the nodes disagree on whose request this is; repeat it"));
        return;
    }
    struct forward *forward = NEW(struct forward);
    forward->request = request;
    forward->call = members_call(fleet->members, node, forward_message(request), FLEET_CREATE_MS,
                                 on_answer, forward);
    request_watch(request, &OPS, forward);
}

static void replace_text(char **text, const json_t *message, const char *name)
{
    const char *value = json_get_string(message, name, NULL);
    free(*text);
    *text = value ? xstrdup(value) : NULL;
}

static void replace_json(json_t **json, const json_t *message, const char *name)
{
    json_decref(*json);
    *json = json_incref(json_object_get(message, name));
}

void forward_receive(struct request *request, const json_t *message)
{
    replace_text(&request->path, message, "path");
    replace_text(&request->key, message, "key");
    replace_text(&request->base_url, message, "base_url");
    replace_text(&request->secret, message, "secret");
    replace_json(&request->queries, message, "queries");
    replace_json(&request->body, message, "body");
    request->hops = (int)json_get_integer(message, "hops", HOPS_MAX);
    request->addressed = json_get_boolean(message, "addressed", false);
    router_run_again(request, json_get_string(message, "verb", ""));
}
