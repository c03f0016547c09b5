#include "server/worker/egress/host_certificates.h"

#include "common/text.h"

#include <arpa/inet.h>

void host_certificates_free(struct host_certificates *hosts)
{
    for (size_t i = 0; i < CACHED_HOSTS; i++) {
        free(hosts->cache[i].host);
        X509_free(hosts->cache[i].certificate);
    }
    EVP_PKEY_free(hosts->key);
    authority_free(hosts->authority);
}

static X509 *host_certificate(struct host_certificates *hosts, const char *host, struct error *err)
{
    for (size_t i = 0; i < CACHED_HOSTS; i++)
        if (text_equal(hosts->cache[i].host, host))
            return hosts->cache[i].certificate;

    struct in_addr unused;
    bool is_address = strchr(host, ':') || inet_pton(AF_INET, host, &unused) == 1;
    AUTO_FREE char *name = xasprintf("%s:%s", is_address ? "IP" : "DNS", host);
    struct certificate_profile profile = {
        .common_name = host,
        .constraints = "critical,CA:FALSE",
        .usage = "critical,digitalSignature",
        .alternative_name = name,
    };
    if (!hosts->key)
        hosts->key = EVP_EC_gen("P-256");
    X509 *certificate = authority_certify(hosts->authority, hosts->key, &profile, err);
    if (!certificate)
        return NULL;

    size_t slot = hosts->oldest++ % CACHED_HOSTS;
    X509_free(hosts->cache[slot].certificate);
    text_replace(&hosts->cache[slot].host, host);
    hosts->cache[slot].certificate = certificate;
    return certificate;
}

bool host_certificates_present(struct host_certificates *hosts, SSL *tls, const char *host,
                               struct error *err)
{
    X509 *certificate = host_certificate(hosts, host, err);
    if (!certificate)
        return false;
    if (!SSL_use_certificate(tls, certificate) || !SSL_use_PrivateKey(tls, hosts->key) ||
        !SSL_add1_chain_cert(tls, hosts->authority->certificate))
        return authority_failed(err, "present a certificate");
    return true;
}
