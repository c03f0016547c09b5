/* One HTTP/2 connection, on nghttp2, to the guest or to a site. Each of its streams is a transport
 * whose bytes are a body; http2_message.h reads and writes the heads and trailers around them.
 *
 * Callbacks come only from the event loop, and may close the connection or free a stream. */
#pragma once

#include "server/worker/egress/transport.h"

#include <nghttp2/nghttp2.h>

#define HTTP2_STREAMS_MAX 100          /* at once, on one connection */
#define HTTP2_SESSION_STREAMS_MAX 1024 /* at once, on all of the guest's connections */

struct http2;

/* What all of a proxy's HTTP/2 connections share. It starts zeroed, and outlives them. */
struct http2_usage {
    size_t guest_streams; /* including those whose replies the guest has yet to read */
    size_t wide_windows;
};

struct http2_ops {
    /* The guest sent a request's head: take over the stream and set its callback. NULL makes this
     * the client's end. */
    void (*on_stream)(void *owner, struct transport *stream);
    /* There may be room for another stream. May be NULL. */
    void (*on_room)(void *owner);
    /* The connection is over: call http2_close(). `problem` is what the peer did wrong, or NULL. */
    void (*on_end)(void *owner, const char *problem);
};

/* Borrows `wire` and its callback until http2_close(). */
struct http2 *http2_start(uv_loop_t *loop, struct transport *wire, struct http2_usage *usage,
                          const struct http2_ops *ops, void *owner);
/* Sends GOAWAY. Streams that are still open fail, and stay their owners' to free. Accepts NULL. */
void http2_close(struct http2 *http2);
/* Takes no more streams, and ends once those that are open have. */
void http2_drain(struct http2 *http2);
bool http2_is_idle(const struct http2 *http2);

/* For the client's end. There is no room until the site's settings have come. */
bool http2_has_room(const struct http2 *http2);
bool http2_carries_websockets(const struct http2 *http2);
/* A new stream, on which http2_write_request() must follow at once. */
struct transport *http2_open(struct http2 *http2, void (*on_change)(void *owner), void *owner);

/* The error code with which the peer reset a stream, or 0. */
uint32_t http2_reset_code(const struct transport *stream);
/* Resets a stream now. Freeing one that has not been ended does so too, with a general code. */
void http2_reset(struct transport *stream, uint32_t code);
