/* The state of a request, which the listener, the router and the response share. A handler needs
 * only route.h. */
#pragma once

#include "server/daemon/http/http.h"
#include "server/daemon/http/intake.h"
#include "server/protocol/token.h"

#include <libwebsockets.h>

/* Takes a JSON answer in place of the client. `body` is its own, and it must answer in turn. */
struct diversion {
    void (*on_answer)(void *owner, int status, json_t *body);
    void *owner;
    struct diversion *outer;
};

struct request {
    struct http *http;
    struct lws *wsi; /* NULL once the client has left, or has the whole answer */
    bool held;       /* a handler has yet to finish its answer */

    const char *verb;
    char *path, *key, *base_url;
    json_t *queries, *parts, *body;
    struct token token;
    const struct route *route;
    void *route_owner;
    const struct request_ops *ops;
    void *owner;

    /* For a request that one server passes on to another. */
    char *secret;            /* of the token */
    int hops;                /* how many nodes have passed it on */
    bool proxied, addressed; /* it came through a proxy; it is meant for this node alone */
    struct diversion *diversion;

    int64_t length; /* of the body, or -1 if it is chunked */
    bool unread;    /* some of it has yet to come */
    struct intake intake;
    struct buffer input;
    bool paused, upgrading, last_on_connection;
    struct socket *socket; /* once a WebSocket is accepted */

    struct buffer headers, output;
    uint64_t promised; /* the bytes of the answer that a worker still holds in its memory */
    bool started, chunked, finished;
    bool woken; /* a writable callback is due; asking again would cost a system call */
    int file;
    uint64_t file_left;
};

/* Reads the request line and the query. */
struct request *request_new(struct http *http, struct lws *wsi);
/* NULL if it is absent. The caller frees it. */
char *request_header(const struct request *request, enum lws_token_indexes header);
/* The same for one that libwebsockets does not know. `name` is in lower case, with its colon. */
char *request_custom_header(const struct request *request, const char *name);
/* Runs the handler of its route. */
void request_handle(struct request *request);
/* The connection is done with the request, which is freed once its handler is too. */
void request_detach(struct request *request);
void request_release(struct request *request);

/* `diversion` lives inside its owner. The last one added comes first. */
void respond_divert(struct request *request, struct diversion *diversion);

/* Sends what is ready. Returns what libwebsockets expects of a writable callback. */
int response_on_writable(struct request *request);
