#include "server/daemon/http/certificate.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"

#include <openssl/err.h>
#include <sys/stat.h>

DEFINE_CLEANUP(SSL_CTX, SSL_CTX_free)

struct certificate {
    const char *chain_path, *key_path;
    char *stamp;     /* of both files, when they were last read */
    SSL_CTX *holder; /* only to keep the chain and the key */
};

static char *stamp_of(const struct certificate *certificate)
{
    struct stat chain = {0}, key = {0};
    stat(certificate->chain_path, &chain);
    stat(certificate->key_path, &key);
    return xasprintf("%ju %jd.%ld %ju %jd.%ld", (uintmax_t)chain.st_ino,
                     (intmax_t)chain.st_ctim.tv_sec, chain.st_ctim.tv_nsec, (uintmax_t)key.st_ino,
                     (intmax_t)key.st_ctim.tv_sec, key.st_ctim.tv_nsec);
}

static bool refuse(struct error *err, const char *path, const char *wanted)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return error_set(err, ERROR_BAD_REQUEST, "cannot use %s as %s: %s", path, wanted,
                     reason ? reason : "it is something else");
}

static bool load(struct certificate *certificate, struct error *err)
{
    free(certificate->stamp);
    certificate->stamp = stamp_of(certificate);
    ERR_clear_error();
    CLEANUP(SSL_CTX_free_cleanup) SSL_CTX *holder = SSL_CTX_new(TLS_server_method());
    /* Or OpenSSL would ask on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(holder, "");
    if (SSL_CTX_use_certificate_chain_file(holder, certificate->chain_path) != 1)
        return refuse(err, certificate->chain_path, "a PEM certificate");
    if (SSL_CTX_use_PrivateKey_file(holder, certificate->key_path, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(holder) != 1)
        return refuse(err, certificate->key_path, "the certificate's unencrypted PEM key");
    SSL_CTX_free(certificate->holder);
    certificate->holder = STEAL(holder);

    int64_t expiry_ms = certificate_expiry_s(certificate) * 1000;
    bool expired = expiry_ms < clock_wall_ms();
    log_write(expired ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "serving a certificate that %s at %s",
              expired ? "expired" : "expires", clock_format(expiry_ms).text);
    return true;
}

struct certificate *certificate_open(const char *chain_path, const char *key_path,
                                     struct error *err)
{
    struct certificate *certificate = NEW(struct certificate);
    *certificate = (struct certificate){chain_path, key_path};
    if (load(certificate, err))
        return certificate;
    certificate_free(certificate);
    return NULL;
}

void certificate_free(struct certificate *certificate)
{
    if (!certificate)
        return;
    SSL_CTX_free(certificate->holder);
    free(certificate->stamp);
    free(certificate);
}

static int on_handshake(SSL *ssl, void *owner)
{
    SSL_CTX *holder = ((struct certificate *)owner)->holder;
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(holder, &chain);
    /* A renewal may change the key's type, and a context has a slot for each. */
    SSL_certs_clear(ssl);
    return SSL_use_cert_and_key(ssl, SSL_CTX_get0_certificate(holder),
                                SSL_CTX_get0_privatekey(holder), chain, 1);
}

void certificate_serve(struct certificate *certificate, SSL_CTX *context)
{
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cert_cb(context, on_handshake, certificate);
}

void certificate_review(struct certificate *certificate)
{
    struct error err;
    AUTO_FREE char *stamp = stamp_of(certificate);
    if (!text_equal(stamp, certificate->stamp) && !load(certificate, &err))
        log_warning("keeping the old certificate: %s", err.message);
}

int64_t certificate_expiry_s(const struct certificate *certificate)
{
    struct tm expiry = {0};
    ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(certificate->holder)), &expiry);
    return timegm(&expiry);
}
