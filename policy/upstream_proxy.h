/* Another proxy, through which ours reaches public sites. The server may have one
 * (--upstream-proxy), and so may each policy (`egress.proxy`). */
#pragma once

#include "policy/host.h"

/* SOCKS5 gives each one byte for its length. */
#define SOCKS5_CREDENTIAL_MAX 255

enum upstream_protocol {
    UPSTREAM_NONE,
    UPSTREAM_HTTP,
    UPSTREAM_SOCKS5,
};

struct upstream_proxy {
    enum upstream_protocol protocol;
    struct endpoint endpoint;
    char *user, *password; /* both, or neither */
};

/* Takes http:// or socks5://, then [USER:PASSWORD@]HOST[:PORT]. Free the proxy either way. No
 * message quotes the password. */
bool upstream_proxy_parse(struct upstream_proxy *proxy, const char *url, struct error *err);
/* Copies the credentials, if its protocol can carry them. */
bool upstream_proxy_sign_in(struct upstream_proxy *proxy, const char *user, const char *password,
                            struct error *err);
/* Without the credentials. The caller frees it. */
char *upstream_proxy_url(const struct upstream_proxy *proxy);
bool upstream_proxy_equal(const struct upstream_proxy *a, const struct upstream_proxy *b);
void upstream_proxy_free(struct upstream_proxy *proxy);
