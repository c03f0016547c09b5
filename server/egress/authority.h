/* The certificate authorities behind TLS inspection. The installation's root stays in the server
 * and guests trust its certificate. Each worker gets a short-lived intermediate, with which it
 * signs a certificate for each host that it inspects. */
#pragma once

#include "common/error.h"

#include <openssl/ssl.h>

struct authority;

/* Loads the root from `folder`/egress-ca.pem, creating that file (0600) the first time. */
struct authority *authority_open(const char *folder, struct error *err);
/* Accepts NULL. */
void authority_free(struct authority *authority);

/* The authority's own certificate as PEM, borrowed. The root's goes to the guest. */
const char *authority_certificate(const struct authority *authority);
/* A new intermediate's certificate and private key, as PEM to be freed. */
char *authority_issue(const struct authority *root, const char *session, int64_t lifetime_s,
                      struct error *err);

/* The worker's side: reads what authority_issue() wrote. */
struct authority *authority_from_pem(const char *pem, struct error *err);
/* Makes `tls` present a certificate for `host`, a name or an address. */
bool authority_impersonate(struct authority *authority, SSL *tls, const char *host,
                           struct error *err);
