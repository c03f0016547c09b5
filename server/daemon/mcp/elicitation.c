#include "server/daemon/mcp/elicitation.h"

#include "common/crypto.h"

bool elicitation_is_offered(const json_t *capabilities)
{
    return json_is_object(json_object_get(json_object_get(capabilities, "elicitation"), "url"));
}

bool elicitation_ask(struct elicitation *elicitation, struct reply *reply, const json_t *item)
{
    if (*elicitation->id || !reply->opens_links)
        return false;
    crypto_random_name(elicitation->id, sizeof(elicitation->id));
    json_t *params = json_pack(
        "{ss so sO}", "mode", "url", "message",
        json_sprintf("%s waits for you in Deskbox's console.", json_get_string(item, "what", "")),
        "url", json_object_get(item, "link"));
    if (reply->stateless) {
        reply_result(reply, json_pack("{ss ss s{s{ss so}}}", "resultType", "input_required",
                                      "requestState", elicitation->id, "inputRequests", "console",
                                      "method", "elicitation/create", "params", params));
        return true;
    }
    json_object_set_new(params, "elicitationId", json_string(elicitation->id));
    json_t *request = rpc_notification("elicitation/create", params);
    json_object_set_new(request, "id", json_string(elicitation->id));
    reply_send(reply, request);
    return false;
}

void elicitation_complete(const struct elicitation *elicitation, struct reply *reply)
{
    if (*elicitation->id && !reply->stateless)
        reply_send(reply, rpc_notification("notifications/elicitation/complete",
                                           json_pack("{ss}", "elicitationId", elicitation->id)));
}
