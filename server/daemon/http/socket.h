/* A client's WebSocket. Messages pass in pieces both ways, so the server never holds a long one. */
#pragma once

#include "server/daemon/http/route.h"

#include <libwebsockets.h>

struct socket;

/* Only on_close is required. None comes after socket_close(). */
struct socket_ops {
    /* `offset` is where the piece starts within its message. */
    void (*on_data)(void *owner, const uint8_t *data, size_t size, size_t offset, bool binary,
                    bool last);
    /* The socket was congested and is no longer. */
    void (*on_drain)(void *owner);
    /* The client left, sent a message over the limit, or its token is no longer good. */
    void (*on_close)(void *owner);
};

struct message_limit {
    size_t size;
    const char *name; /* in /v1/info, if it is there */
};

/* Answers a request of a BODY_SOCKET route, before its handler returns. */
struct socket *socket_accept(struct request *request, struct message_limit limit,
                             const struct socket_ops *ops, void *owner);
/* The same, but the request stays valid until request_release(). */
struct socket *socket_upgrade(struct request *request, struct message_limit limit,
                              const struct socket_ops *ops, void *owner);
const struct token *socket_token(const struct socket *socket);

void socket_write(struct socket *socket, const void *data, size_t size, bool binary, bool last);
size_t socket_queued(const struct socket *socket);
bool socket_congested(const struct socket *socket);
void socket_pause(struct socket *socket, bool paused);
/* Gives up the socket. It sends what is queued and closes: with 1000, or with 4000 plus the HTTP
 * status of `why` and the reason "code: message". */
void socket_close(struct socket *socket, const struct error *why);

/* For the listener. */
int socket_on_event(struct socket *socket, enum lws_callback_reasons reason, const void *data,
                    size_t size);
