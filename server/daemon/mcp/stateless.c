#include "server/daemon/mcp/stateless.h"

#include "common/text.h"
#include "server/daemon/mcp/content.h"
#include "server/daemon/mcp/elicitation.h"
#include "server/daemon/mcp/tool_call.h"

/* The tools change only with the server's version, or with a policy's `shell`. */
#define CACHE_MS 60000

bool stateless_claims(const struct headers *headers, const json_t *message)
{
    return rpc_meta(message, "protocolVersion") || text_equal(headers->version, STATELESS_VERSION);
}

static bool check_header(const char *name, const char *value, const char *expected,
                         struct error *err)
{
    return strcmp(value, expected) == 0 ||
           error_set(err, ERROR_BAD_REQUEST,
                     "the header %s must say what the body does: \"%.100s\"", name, expected);
}

static bool check_headers(const struct headers *headers, const json_t *message, struct error *err)
{
    const char *method = json_get_string(message, "method", "");
    const char *version = json_string_value(rpc_meta(message, "protocolVersion")) ?: "";
    const json_t *params = json_object_get(message, "params");
    const char *handle = json_get_string(json_object_get(params, "arguments"), TOOL_HANDLE, "");
    return check_header("MCP-Protocol-Version", headers->version, version, err) &&
           check_header("Mcp-Method", headers->method, method, err) &&
           (!text_equal(method, "tools/call") ||
            (check_header("Mcp-Name", headers->name, json_get_string(params, "name", ""), err) &&
             check_header(HEADER_HANDLE, headers->handle, handle, err)));
}

static void refuse_version(struct reply *reply, json_t *version)
{
    json_t *message = rpc_error(reply->id, RPC_UNSUPPORTED_VERSION,
                                ERROR(ERROR_UNSUPPORTED,
                                      "Deskbox speaks " STATELESS_VERSION
                                      ", and older revisions after initialize; not %.40s",
                                      json_string_value(version)));
    json_object_update_new(
        json_object_get(json_object_get(message, "error"), "data"),
        json_pack("{s[s] sO}", "supported", STATELESS_VERSION, "requested", version));
    reply_end(reply, 400, message);
}

/* Answers a request that is not well formed. */
static bool admit(struct reply *reply, const struct headers *headers, const json_t *message)
{
    json_t *version = rpc_meta(message, "protocolVersion");
    struct error err;
    if (!json_is_string(version) || !json_is_object(rpc_meta(message, "clientCapabilities")))
        reply_error(reply, 400, RPC_INVALID_PARAMS,
                    ERROR(ERROR_BAD_REQUEST,
                          "params._meta needs " RPC_META_PREFIX
                          "protocolVersion and " RPC_META_PREFIX "clientCapabilities"));
    else if (!check_headers(headers, message, &err))
        reply_error(reply, 400, RPC_HEADER_MISMATCH, &err);
    else if (!text_equal(json_string_value(version), STATELESS_VERSION))
        refuse_version(reply, version);
    else
        return true;
    return false;
}

struct peer *stateless_find_peer(struct peers *peers, struct request *request, const char *handle,
                                 struct error *err)
{
    struct peer *peer = peer_find(peers, request, handle, err);
    if (peer)
        peer->is_handle = true;
    else if (err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND,
                  "that desktop is closed, or was never yours. Give the " TOOL_HANDLE
                  " exactly as open_desktop gave it, or open another");
    return peer;
}

static struct peer *peer_of_call(struct peers *peers, struct request *request, struct offer offer,
                                 const struct tool *tool, const char *handle, struct error *err)
{
    if (!offer.by_handle)
        return peer_of_options(peers, request, offer.options, err);
    if (tool->kind == TOOL_OPEN) {
        struct peer *peer = peer_new(peers, request, false, err);
        if (peer)
            peer->is_handle = true;
        return peer;
    }
    if (*handle)
        return stateless_find_peer(peers, request, handle, err);
    error_set(err, ERROR_BAD_REQUEST,
              TOOL_HANDLE " is missing. Call open_desktop once, and give what it returns as "
                          "" TOOL_HANDLE " in every other call");
    return NULL;
}

struct closing {
    struct waiter waiter;
    struct reply *reply;
};

static void on_closed(void *owner, json_t *outcome)
{
    AUTO_FREE struct closing *closing = owner;
    struct error err;
    reply_result(closing->reply, outcome_failed(outcome, &err) ? content_of_error(&err)
                                                               : content_of_text("Closed"));
}

static void close_desktop(struct peer *peer, struct reply *reply)
{
    struct closing *closing = NEW(struct closing);
    *closing = (struct closing){{on_closed, closing}, reply};
    peer_leave(peer, &closing->waiter);
}

static void call_tool(struct peers *peers, struct reply *reply, struct offer offer,
                      const char *handle, json_t *params)
{
    struct error err;
    const struct tool *tool = tool_called(offer, params, &err);
    if (!tool) {
        reply_error(reply, 200, RPC_INVALID_PARAMS, &err);
        return;
    }
    struct peer *peer = peer_of_call(peers, reply->request, offer, tool, handle, &err);
    if (!peer) {
        reply_result(reply, content_of_error(&err));
        return;
    }
    json_t *arguments = json_object_get(params, "arguments");
    const char *state = json_get_string(params, "requestState", NULL);
    if (offer.by_handle) {
        json_object_del(arguments, TOOL_HANDLE);
        respond_header(reply->request, HEADER_HANDLE_USED, peer->id);
    }
    if (tool->kind == TOOL_CLOSE)
        close_desktop(peer, reply);
    else if (state)
        tool_call_resume(peer, reply, tool, state);
    else
        tool_call_start(peer, reply, tool, arguments);
}

/* Steals `result`. */
static void reply_cacheable(struct reply *reply, json_t *result)
{
    json_object_update_new(result,
                           json_pack("{si ss}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    reply_result(reply, result);
}

void stateless_answer(struct peers *peers, struct reply *reply, const struct headers *headers,
                      json_t *message)
{
    reply->stateless = true;
    reply->opens_links = elicitation_is_offered(rpc_meta(message, "clientCapabilities"));
    if (!admit(reply, headers, message))
        return;
    const char *method = json_get_string(message, "method", "");
    struct error err;
    json_auto_t *options = peers_options(peers, reply->request, &err);
    struct offer offer = {request_token(reply->request), options,
                          .by_handle = !json_object_get(options, "session")};
    if (!options) {
        reply_error(reply, 200, RPC_INVALID_PARAMS, &err);
    } else if (text_equal(method, "tools/call")) {
        call_tool(peers, reply, offer, headers->handle, json_object_get(message, "params"));
    } else if (text_equal(method, "tools/list")) {
        reply_cacheable(reply, json_pack("{so}", "tools", tools_list(offer)));
    } else if (text_equal(method, "server/discover")) {
        json_t *result = reply_introduction();
        json_object_set_new(result, "supportedVersions", json_pack("[s]", STATELESS_VERSION));
        reply_cacheable(reply, result);
    } else {
        reply_no_method(reply, method);
    }
}
