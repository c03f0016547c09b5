/* What all of a proxy's dials share: the trusted CAs, and the upstream proxies, which the code here
 * calls gateways. */
#pragma once

#include "policy/upstream_proxy.h"

#include <openssl/ssl.h>
#include <uv.h>

struct dialler {
    uv_loop_t *loop;
    SSL_CTX *tls;
    bool trusts_system; /* the system's CA bundle is slow to load, so that waits for first use */
    uint16_t own_port;  /* Deskbox's API, which is no gateway */
    /* Either may be UPSTREAM_NONE. With both, the policy's is reached through the server's. */
    struct upstream_proxy server_gateway, policy_gateway;
    unsigned route; /* goes up whenever the policy's gateway changes */
};

/* `extra_ca` (PEM) and `gateway_url`, the server's, may be NULL. Free the dialler either way. */
bool dialler_init(struct dialler *dialler, uv_loop_t *loop, uint16_t own_port, const char *extra_ca,
                  const char *gateway_url, struct error *err);
void dialler_free(struct dialler *dialler);

/* Takes over what `gateway` holds. Cancel the dials that are under way before the loop runs. */
void dialler_set_policy_gateway(struct dialler *dialler, struct upstream_proxy *gateway);
/* The gateway that leads to `next`, which is a gateway or NULL for a site. NULL if there is none.
 */
const struct upstream_proxy *dialler_gateway_to(const struct dialler *dialler,
                                                const struct upstream_proxy *next);

/* A client that accepts only a trusted certificate for `host`, or NULL. */
SSL *dialler_new_tls(struct dialler *dialler, const struct host *host);
