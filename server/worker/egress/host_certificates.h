/* The certificates that the proxy shows the guest for the hosts that it inspects. */
#pragma once

#include "common/error.h"
#include "server/protocol/authority.h"

#define CACHED_HOSTS 64

struct host_certificates {
    struct authority *authority; /* the session's intermediate, which this owns */
    EVP_PKEY *key;               /* shared by all hosts; separate keys would be no safer */
    struct {
        char *host;
        X509 *certificate;
    } cache[CACHED_HOSTS];
    size_t oldest;
};

void host_certificates_free(struct host_certificates *hosts);
/* Makes `tls` present a certificate for `host`, which is a name or an address. */
bool host_certificates_present(struct host_certificates *hosts, SSL *tls, const char *host,
                               struct error *err);
