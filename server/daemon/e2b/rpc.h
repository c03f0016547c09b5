/* Connect RPC over HTTP/1.1, with JSON messages and no compression.
 *
 * A unary method is an ordinary handler: its message is request_body(), and it answers with
 * e2b_respond(request, 200, message) or respond_error(). A streaming method's handler calls
 * rpc_serve() or rpc_receive(). */
#pragma once

#include "server/daemon/e2b/e2b.h"

/* One streaming call. It lives until rpc_end(), or until `on_abort` returns. */
struct rpc;

/* Any of these may be NULL. */
struct rpc_ops {
    /* The call is over without rpc_end(), so stop what feeds it. `why` is ERROR_CANCELLED if the
     * client left and ERROR_TIMEOUT at its deadline; or else a frame or the token was bad. */
    void (*on_abort)(void *owner, const struct error *why);
    /* The answer was congested and is no longer. */
    void (*on_drain)(void *owner);
    /* For rpc_receive(): the client's next message, which is borrowed; or NULL after its last. */
    void (*on_message)(void *owner, json_t *message);
};

/* For a stream from the server. `start` is called once the client's one message, which is borrowed,
 * is whole and the session is running. It calls rpc_watch() or rpc_end(). */
typedef void rpc_start(struct rpc *rpc, struct session *session, json_t *message);
void rpc_serve(struct e2b *e2b, struct request *request, rpc_start *start);
void rpc_watch(struct rpc *rpc, const struct rpc_ops *ops, void *owner);

/* For a stream from the client. Answer it with one rpc_send() and rpc_end(). */
struct rpc *rpc_receive(struct e2b *e2b, struct request *request, const struct rpc_ops *ops,
                        void *owner);
/* Holds back the client's messages, or lets them come again from the loop. */
void rpc_pause(struct rpc *rpc, bool paused);

/* For its token, user and address. Do not answer or watch it. */
struct request *rpc_request(const struct rpc *rpc);
/* The client's Connect-Timeout-Ms, or 0 for none. */
uint64_t rpc_timeout_ms(const struct rpc *rpc);

/* Steals `message`. A producer stops while the answer is congested. */
void rpc_send(struct rpc *rpc, json_t *message);
bool rpc_congested(const struct rpc *rpc);
/* From now on, sends `ping`, which is stolen, whenever the stream has been quiet for a while. */
void rpc_keep_alive(struct rpc *rpc, json_t *ping);
/* Sends the last frame, with `err` unless that is NULL. It may be called from any callback but
 * `on_abort`, and none follows. */
void rpc_end(struct rpc *rpc, const struct error *err);

/* For the routes' dialects. */
bool rpc_is_call(const struct request *request);
bool rpc_check_headers(const struct request *request, struct error *err);
bool rpc_refuse(void *owner, struct request *request, const struct error *err);
