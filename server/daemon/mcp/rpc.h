/* JSON-RPC messages as answers of Streamable HTTP: one JSON body, or an event stream. Ids are
 * borrowed, and every other `json_t *` is stolen. */
#pragma once

#include "server/daemon/http/route.h"

/* A quiet stream gets a line after this long, and then this often. That keeps proxies and clients
 * waiting, and is how a client that has gone is noticed. */
#define RPC_FIRST_KEEPALIVE_MS 1000
#define RPC_KEEPALIVE_MS 3000

/* Of the names in a message's `_meta`. */
#define RPC_META_PREFIX "io.modelcontextprotocol/"

enum rpc_fault {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* What a request of a revision without sessions says of itself under `name`, or NULL. Borrowed. */
json_t *rpc_meta(const json_t *message, const char *name);

json_t *rpc_notification(const char *method, json_t *params);
json_t *rpc_result(json_t *id, json_t *result);
/* `id` may be NULL. */
json_t *rpc_error(json_t *id, enum rpc_fault fault, const struct error *err);

void rpc_stream_start(struct request *request);
void rpc_stream_send(struct request *request, json_t *message);
void rpc_stream_keepalive(struct request *request);
