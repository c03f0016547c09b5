/* A client's side of a SOCKS5 handshake (RFC 1928), with a user name and password (RFC 1929). It
 * does no I/O. */
#pragma once

#include "common/buffer.h"
#include "common/reader.h"
#include "policy/upstream_proxy.h"

struct socks5 {
    const struct upstream_proxy *proxy;
    const struct endpoint *to;
    enum {
        SOCKS5_GREETED,
        SOCKS5_SIGNING_IN,
        SOCKS5_CONNECTING,
    } step;
};

/* Appends the greeting to `out`. `proxy` and `to` are borrowed. */
void socks5_start(struct socks5 *socks, const struct upstream_proxy *proxy,
                  const struct endpoint *to, struct buffer *out);
/* Consumes the proxy's answers from `in`, and appends what to send next to `out`. Once it is done,
 * whatever is left in `in` is the site's. */
enum parse_status socks5_advance(struct socks5 *socks, struct buffer *in, struct buffer *out,
                                 struct error *err);
