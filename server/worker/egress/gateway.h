/* Asks an upstream proxy, to which a connection is open, for a tunnel to a site. */
#pragma once

#include "server/worker/egress/http_message.h"
#include "server/worker/egress/socks5.h"
#include "server/worker/egress/transport.h"

struct gateway_request {
    const struct upstream_proxy *gateway;
    struct http_message answer; /* to CONNECT */
    struct socks5 socks;
};

/* `gateway` and `to` are borrowed. */
void gateway_request_send(struct gateway_request *request, struct transport *transport,
                          const struct upstream_proxy *gateway, const struct endpoint *to);
/* Done once the tunnel is open. An error's message is a clause that starts with "it". */
enum parse_status gateway_request_advance(struct gateway_request *request,
                                          struct transport *transport, struct error *err);
void gateway_request_free(struct gateway_request *request);

/* Appends the header line that signs in at an HTTP proxy, if it has credentials. */
void gateway_write_authorization(const struct upstream_proxy *gateway, struct buffer *out);
