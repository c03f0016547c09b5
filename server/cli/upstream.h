/* A WebSocket from a command to the server, which carries whole text messages, and bytes in binary
 * ones. Callbacks come only from the loop. */
#pragma once

#include "common/error.h"

#include <uv.h>

struct lws_context;
struct upstream;

struct upstream_ops {
    void (*on_message)(void *owner, const char *text, size_t length);
    /* It was congested and is no longer. */
    void (*on_drain)(void *owner);
    /* `why` is NULL if the server closed it in the ordinary way. It is freed when this returns. */
    void (*on_close)(void *owner, const struct error *why);
    /* A piece of a binary message. Without this, those are dropped. */
    void (*on_bytes)(void *owner, const void *data, size_t size);
};

/* `*context` must stay where it is. Close it, run the loop until it is idle, and close it again. */
bool upstreams_open(struct lws_context **context, uv_loop_t *loop, struct error *err);
void upstreams_close(struct lws_context **context);

/* What is sent before it has been dialled waits. */
struct upstream *upstream_new(uv_loop_t *loop, const struct upstream_ops *ops, void *owner);
/* `path` is on the server of client_url(). */
void upstream_dial(struct upstream *upstream, struct lws_context *context, const char *path,
                   const char *token);
void upstream_send(struct upstream *upstream, const void *text, size_t length);
void upstream_send_bytes(struct upstream *upstream, const void *data, size_t size);
bool upstream_congested(const struct upstream *upstream);
void upstream_pause(struct upstream *upstream, bool paused);
/* Gives it up. It sends what is queued, and no callback follows. Accepts NULL. */
void upstream_close(struct upstream *upstream);
