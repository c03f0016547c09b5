#include "server/daemon/ports/local_tls.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/config/port_settings.h"
#include "server/protocol/authority.h"

#define LIFETIME_S (86400L * 820) /* macOS refuses more than 825 days */
#define RENEWAL_S (86400L * 30)
#define FILE_MAX (64 * KIB)

DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)

static struct authority *pair_read(const char *path)
{
    AUTO_BUFFER struct buffer pem = {0};
    struct error ignored;
    struct authority *pair = file_read(AT_FDCWD, path, FILE_MAX, &pem, &ignored)
                                 ? authority_from_pem(buffer_text(&pem), &ignored)
                                 : NULL;
    time_t soon = time(NULL) + RENEWAL_S;
    if (pair && X509_cmp_time(X509_get0_notAfter(pair->certificate), &soon) > 0)
        return pair;
    authority_free(pair);
    return NULL;
}

static struct authority *pair_make(const char *path, struct error *err)
{
    static const struct certificate_profile PROFILE = {
        .common_name = "*." PORTS_LOCAL_SANDBOX_DOMAIN,
        .constraints = "critical,CA:FALSE",
        .usage = "critical,digitalSignature",
        .alternative_name = "DNS:*." PORTS_LOCAL_SANDBOX_DOMAIN,
        .lifetime_s = LIFETIME_S,
    };
    CLEANUP(EVP_PKEY_free_cleanup) EVP_PKEY *key = EVP_EC_gen("P-256");
    CLEANUP(X509_free_cleanup) X509 *certificate = authority_certify(NULL, key, &PROFILE, err);
    AUTO_FREE char *pem = certificate ? authority_write_pem(certificate, key, err) : NULL;
    return pem && file_replace(AT_FDCWD, path, 0600, pem, strlen(pem), err)
               ? authority_from_pem(pem, err)
               : NULL;
}

static bool publish(const char *path, const char *pem, struct error *err)
{
    AUTO_BUFFER struct buffer old = {0};
    return (file_read(AT_FDCWD, path, FILE_MAX, &old, err) && text_equal(buffer_text(&old), pem)) ||
           file_replace(AT_FDCWD, path, 0600, pem, strlen(pem), err);
}

SSL_CTX *local_tls_open(const char *data_dir, struct error *err)
{
    AUTO_FREE char *private = xasprintf("%s/localhost.key", data_dir);
    AUTO_FREE char *public = xasprintf("%s/localhost.pem", data_dir);
    struct authority *pair = pair_read(private) ?: pair_make(private, err);
    SSL_CTX *tls = NULL;
    if (pair && publish(public, pair->certificate_pem, err)) {
        tls = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
        SSL_CTX_use_cert_and_key(tls, pair->certificate, pair->key, NULL, 1);
    }
    authority_free(pair);
    return tls;
}
