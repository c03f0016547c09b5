/* The HTTP and WebSocket transport. It knows no feature: each registers a table of routes, and
 * `struct http_ops` supplies what the transport needs from the rest of the daemon. */
#pragma once

#include "common/json.h"
#include "common/list.h"

#include <uv.h>

#define HTTP_ROUTE_TABLES 48

struct request;
struct route;

struct http_config {
    const char *listen_host;
    int listen_port;
    const char *public_url;         /* with no final slash, or NULL */
    const char *tls_cert, *tls_key; /* paths, or NULL */
    const json_t *allowed_hosts;
    const struct limits *limits;
    int64_t public_body_bytes; /* the most for a route that takes no token */
    bool tokenless;            /* `authenticate` is asked about a request that has no token, too */
};

struct http_ops {
    /* Sets the request's token, from its secret or else from its ticket. */
    bool (*authenticate)(void *owner, struct request *request, const char *secret,
                         const char *ticket, struct error *err);
    /* Whether the token of an open socket is still good. */
    bool (*check_token)(void *owner, const char *id, struct error *err);
    /* Calls request_handle() for a request that has passed its checks, or answers it otherwise. */
    void (*dispatch)(void *owner, struct request *request);
    /* Calls `on_synced` later, once the disk has every change so far. Returns false if it has them
     * already. */
    bool (*await_disk)(void *owner, void (*on_synced)(void *waiter, const struct error *err),
                       void *waiter);
    /* The WWW-Authenticate header for a refusal, or NULL for a plain one. For these two, `route` is
     * NULL if none matched. */
    const char *(*challenge)(void *owner, const struct route *route);
    void (*on_answer)(void *owner, const struct route *route, int status);
};

struct http {
    struct http_config config;
    const struct http_ops *ops;
    void *owner;

    uv_loop_t *loop;
    struct route_table {
        const struct route *routes;
        void *owner; /* for their handlers */
    } tables[HTTP_ROUTE_TABLES];
    size_t table_count;
    struct jobs *creations; /* by their Idempotency-Key */
    TAILQ_HEAD(, socket) sockets;
    struct listener *listener;
    /* Hears of each http_check_tokens(), for connections that are not this transport's. */
    struct token_watcher {
        void (*check)(void *owner);
        void *owner;
    } token_watcher;
};

/* Set the first three members, and then open it. It answers nothing until the loop runs. */
bool http_open(struct http *http, uv_loop_t *loop, struct error *err);
/* Closes the port and every connection. Run the loop until it is idle, and then free it. */
void http_close(struct http *http);
void http_free(struct http *http);

/* Routes are tried in the order in which they were added. */
void http_add_routes(struct http *http, const struct route *routes, void *owner);
/* Closes the sockets whose tokens are no longer good. It also happens each second. */
void http_check_tokens(struct http *http);

int http_port(const struct http *http);
/* 0 without TLS. */
int64_t http_certificate_expiry_s(const struct http *http);
