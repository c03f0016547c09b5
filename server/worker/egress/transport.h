/* A two-way pipe of bytes, over a link stream or a TCP socket, in the clear or under TLS, or the
 * body of an HTTP/2 stream.
 *
 * Its owner is told only that something changed, and then looks at the fields. The callback comes
 * from the event loop and may free the transport. */
#pragma once

#include "common/buffer.h"
#include "common/link.h"
#include "policy/address.h"

#include <openssl/ssl.h>

/* Reading stops while this much input waits, and the transport is congested with as much unsent. */
#define TRANSPORT_BACKLOG ((size_t)128 * 1024)

struct transport;

/* For a transport that an HTTP/2 connection carries. That fills `input` and empties `output`. */
struct carrier_ops {
    void (*on_use)(struct transport *transport); /* it was read, written or ended */
    void (*on_free)(struct transport *transport);
};

struct transport {
    struct buffer input; /* consume from it, then call transport_refresh() */
    bool ended;          /* no more input will come */
    bool failed;         /* input ended with an error, which is in `error` */
    bool write_closed;   /* nothing more can be sent */
    struct error error;
    uint64_t sent, received;
    struct http2_stream *http2; /* set if it is a stream of an HTTP/2 connection */

    void (*on_change)(void *owner);
    void *owner;

    /* The rest is private. */
    const struct carrier_ops *carrier;
    struct stream *stream;
    int fd;
    uv_poll_t *poll;
    int events;
    struct buffer output;
    bool connecting, ending;
    SSL *tls;
};

/* Takes over `stream`. */
struct transport *transport_over_stream(struct stream *stream, void (*on_change)(void *owner),
                                        void *owner);
struct transport *transport_connect(uv_loop_t *loop, const struct address *address, uint16_t port,
                                    void (*on_change)(void *owner), void *owner, struct error *err);
/* A stream still delivers what was written; a socket does not. Accepts NULL. */
void transport_free(struct transport *transport);

/* Takes over `tls`, which is set to accept or to connect. Unconsumed input is its first bytes. */
void transport_start_tls(struct transport *transport, SSL *tls);
/* Connected, and past the handshake if there is one. Write only then. */
bool transport_ready(const struct transport *transport);

void transport_write(struct transport *transport, const void *data, size_t size);
/* Writes all of `data` and empties it. */
void transport_drain(struct transport *transport, struct buffer *data);
/* Closes the writing side once what was written has gone. May be called again. */
void transport_end(struct transport *transport);
bool transport_congested(const struct transport *transport);
/* Whether transport_free() would lose nothing. */
bool transport_flushed(const struct transport *transport);
/* Stops or resumes reading, to suit how much input waits. Accepts NULL. */
void transport_refresh(struct transport *transport);
