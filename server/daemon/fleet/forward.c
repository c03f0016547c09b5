#include "server/daemon/fleet/forward.h"

#include "common/text.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/http_client.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/router.h"

/* Reaching the node of a snapshot, a volume, a profile or a key takes one hop each; more than this
 * means that the nodes disagree. */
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
    http_client_cancel(forward->call, "the client left");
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

void forward_receive(struct request *request, const json_t *message)
{
    text_replace(&request->path, json_get_string(message, "path", NULL));
    text_replace(&request->key, json_get_string(message, "key", NULL));
    text_replace(&request->base_url, json_get_string(message, "base_url", NULL));
    text_replace(&request->secret, json_get_string(message, "secret", NULL));
    json_replace(&request->queries, json_incref(json_object_get(message, "queries")));
    json_replace(&request->body, json_incref(json_object_get(message, "body")));
    request->hops = (int)json_get_integer(message, "hops", HOPS_MAX);
    request->addressed = json_get_boolean(message, "addressed", false);
    router_run_again(request, json_get_string(message, "verb", ""));
}
