/* What all of a proxy's dials share: the trusted CAs, and the corporate proxy if there is one. */
#pragma once

#include "policy/host.h"

#include <openssl/ssl.h>
#include <uv.h>

struct dialler {
    uv_loop_t *loop;
    SSL_CTX *tls;
    bool trusts_system; /* the system's CA bundle is slow to load, so that waits for first use */
    bool has_gateway;   /* a corporate proxy */
    struct endpoint gateway;
    char *gateway_header; /* the Proxy-Authorization line, or empty */
};

/* `extra_ca` (PEM) and `gateway_url` may be NULL. Free the dialler either way. */
bool dialler_init(struct dialler *dialler, uv_loop_t *loop, const char *extra_ca,
                  const char *gateway_url, struct error *err);
void dialler_free(struct dialler *dialler);

/* A client that accepts only a trusted certificate for `host`, or NULL. */
SSL *dialler_new_tls(struct dialler *dialler, const struct host *host);
