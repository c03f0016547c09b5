#include "server/worker/egress/dialler.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

static bool trust(SSL_CTX *tls, const char *pem)
{
    BIO *in = BIO_new_mem_buf(pem, -1);
    size_t count = 0;
    for (X509 *certificate; (certificate = PEM_read_bio_X509(in, NULL, NULL, ""));) {
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), certificate) == 1;
        X509_free(certificate);
    }
    BIO_free(in);
    ERR_clear_error();
    return count > 0;
}

bool dialler_init(struct dialler *dialler, uv_loop_t *loop, uint16_t own_port, const char *extra_ca,
                  const char *gateway_url, struct error *err)
{
    *dialler = (struct dialler){
        .loop = loop, .own_port = own_port, .tls = SSL_CTX_new(TLS_client_method())};
    if (!dialler->tls)
        return error_set(err, ERROR_INTERNAL, "cannot set up TLS");
    SSL_CTX_set_verify(dialler->tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(dialler->tls, TLS1_2_VERSION);
    SSL_CTX_set_options(dialler->tls, SSL_OP_NO_RENEGOTIATION);
    if (extra_ca && extra_ca[0] && !trust(dialler->tls, extra_ca))
        return error_set(err, ERROR_BAD_REQUEST, "the upstream CA file holds no PEM certificate");
    return !gateway_url || upstream_proxy_parse(&dialler->server_gateway, gateway_url, err);
}

void dialler_free(struct dialler *dialler)
{
    SSL_CTX_free(dialler->tls);
    upstream_proxy_free(&dialler->server_gateway);
    upstream_proxy_free(&dialler->policy_gateway);
}

void dialler_set_policy_gateway(struct dialler *dialler, struct upstream_proxy *gateway)
{
    dialler->route += !upstream_proxy_equal(&dialler->policy_gateway, gateway);
    upstream_proxy_free(&dialler->policy_gateway);
    dialler->policy_gateway = *gateway;
    *gateway = (struct upstream_proxy){0};
}

const struct upstream_proxy *dialler_gateway_to(const struct dialler *dialler,
                                                const struct upstream_proxy *next)
{
    if (!next && dialler->policy_gateway.protocol != UPSTREAM_NONE)
        return &dialler->policy_gateway;
    if (next != &dialler->server_gateway && dialler->server_gateway.protocol != UPSTREAM_NONE)
        return &dialler->server_gateway;
    return NULL;
}

SSL *dialler_new_tls(struct dialler *dialler, const struct host *host)
{
    if (!dialler->trusts_system) {
        SSL_CTX_load_verify_file(dialler->tls, SYSTEM_BUNDLE);
        ERR_clear_error();
        dialler->trusts_system = true;
    }
    SSL *tls = SSL_new(dialler->tls);
    /* SSL_set1_host() takes an address too. */
    if (!tls || !SSL_set1_host(tls, host->name) ||
        (!host->address.family && !SSL_set_tlsext_host_name(tls, host->name))) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}
