/* A client's TCP connection to the ports' listener, in the clear or under TLS. Its owner is told
 * only that something changed, looks at the fields, and then calls channel_flush(). */
#pragma once

#include "common/buffer.h"

#include <openssl/ssl.h>
#include <uv.h>

struct channel {
    struct buffer input, output;
    bool ended;  /* no more input will come */
    bool failed; /* nor can anything be sent */

    /* The rest is private. */
    int fd, events;
    uv_poll_t *poll;
    SSL *tls;
    SSL_CTX *offered; /* until the first byte says whether the client wants it */
    bool read_needs_write, ending, shut;
    void (*on_change)(void *owner);
    void *owner;
};

/* Takes over `fd`. `tls` may be NULL; if it is `optional`, the client may also speak in the clear.
 * `on_change` comes from the loop, and may close it. */
void channel_open(struct channel *channel, uv_loop_t *loop, int fd, SSL_CTX *tls, bool optional,
                  void (*on_change)(void *owner), void *owner);
/* With `reset`, the client cannot take what it has for all that there was. */
void channel_close(struct channel *channel, bool reset);

/* Sends what it can, and reads on if `input` has room. It may set `failed`. */
void channel_flush(struct channel *channel);
/* Closes the writing side once `output` has gone. */
void channel_end(struct channel *channel);
bool channel_is_secure(const struct channel *channel);
bool channel_congested(const struct channel *channel);
