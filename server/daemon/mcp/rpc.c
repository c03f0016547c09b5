#include "server/daemon/mcp/rpc.h"

json_t *rpc_meta(const json_t *message, const char *name)
{
    AUTO_FREE char *key = xasprintf(RPC_META_PREFIX "%s", name);
    return json_object_get(json_object_get(json_object_get(message, "params"), "_meta"), key);
}

json_t *rpc_notification(const char *method, json_t *params)
{
    return json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params);
}

json_t *rpc_result(json_t *id, json_t *result)
{
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_error(json_t *id, enum rpc_fault fault, const struct error *err)
{
    json_t *data = error_to_json(err);
    return json_pack("{ss sO? s{si sO so}}", "jsonrpc", "2.0", "id", id, "error", "code", fault,
                     "message", json_object_get(data, "message"), "data", data);
}

void rpc_stream_start(struct request *request)
{
    respond_header(request, "X-Accel-Buffering", "no");
    respond_start(request, 200, "text/event-stream", -1);
    rpc_stream_keepalive(request);
}

void rpc_stream_send(struct request *request, json_t *message)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "data: ");
    json_write(&text, message);
    buffer_append_text(&text, "\n\n");
    json_decref(message);
    respond_write(request, text.data, text.length);
}

void rpc_stream_keepalive(struct request *request)
{
    respond_write(request, ":\n\n", 3);
}
