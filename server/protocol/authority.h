/* A certificate authority for TLS inspection. The daemon holds the root, which guests trust, and
 * gives each worker a short-lived intermediate, with which it signs the hosts that it inspects. */
#pragma once

#include "common/error.h"

#include <openssl/ssl.h>

DEFINE_CLEANUP(X509, X509_free)

struct authority {
    X509 *certificate;
    EVP_PKEY *key;
    char *certificate_pem;
};

/* The values are in the syntax of x509v3_config(5). */
struct certificate_profile {
    const char *common_name, *constraints, *usage;
    const char *alternative_name; /* for a server's certificate */
    int64_t lifetime_s;           /* or 0 for the issuer's dates, whatever the clock says now */
};

/* Reads a certificate that is followed by its key. */
struct authority *authority_from_pem(const char *pem, struct error *err);
/* Accepts NULL. */
void authority_free(struct authority *authority);

/* Signs a certificate for `key`. With no `issuer` it signs itself. */
X509 *authority_certify(const struct authority *issuer, EVP_PKEY *key,
                        const struct certificate_profile *profile, struct error *err);
/* `key` may be NULL. The caller frees the text. */
char *authority_write_pem(X509 *certificate, EVP_PKEY *key, struct error *err);
/* Sets `err` from OpenSSL's last error, and returns false. */
bool authority_failed(struct error *err, const char *what);
