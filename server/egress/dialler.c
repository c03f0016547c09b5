#include "server/egress/dialler.h"

#include "common/crypto.h"
#include "common/percent.h"
#include "common/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

static bool parse_gateway(struct dialler *dialler, const char *url, struct error *err)
{
    const char *start =
        strncasecmp(url, "http://", strlen("http://")) ? NULL : strchr(url, '/') + 2;
    if (!start)
        return error_set(err, ERROR_BAD_REQUEST, "write it as http://[USER:PASSWORD@]HOST:PORT");

    AUTO_BUFFER struct buffer credentials = {0}, header = {0};
    const char *at = strrchr(start, '@');
    if (at) {
        percent_decode(&credentials, start, (size_t)(at - start));
        buffer_append_text(&header, "Proxy-Authorization: Basic ");
        crypto_base64_encode(&header, credentials.data, credentials.length);
        buffer_append_text(&header, "\r\n");
        start = at + 1;
    }
    dialler->has_gateway = true;
    dialler->gateway_header = xstrdup(buffer_text(&header));
    return endpoint_parse(start, strcspn(start, "/"), HOST_FROM_PERSON, PORT_HTTP,
                          &dialler->gateway, err);
}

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

bool dialler_init(struct dialler *dialler, uv_loop_t *loop, const char *extra_ca,
                  const char *gateway_url, struct error *err)
{
    *dialler = (struct dialler){.loop = loop, .tls = SSL_CTX_new(TLS_client_method())};
    if (!dialler->tls)
        return error_set(err, ERROR_INTERNAL, "cannot set up TLS");
    SSL_CTX_set_verify(dialler->tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(dialler->tls, TLS1_2_VERSION);
    SSL_CTX_set_options(dialler->tls, SSL_OP_NO_RENEGOTIATION);
    if (extra_ca && extra_ca[0] && !trust(dialler->tls, extra_ca))
        return error_set(err, ERROR_BAD_REQUEST, "the upstream CA file holds no PEM certificate");
    return !gateway_url || parse_gateway(dialler, gateway_url, err) ||
           error_prefix(err, "the upstream proxy");
}

void dialler_free(struct dialler *dialler)
{
    SSL_CTX_free(dialler->tls);
    free(dialler->gateway_header);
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
