#include "server/protocol/authority.h"

#include "common/crypto.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define BACKDATE_S 86400L /* a guest's clock may lag */

DEFINE_CLEANUP(BIO, BIO_free)

bool authority_failed(struct error *err, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return error_set(err, ERROR_INTERNAL, "cannot %s: %s", what, reason ? reason : "no reason");
}

static bool add_extension(X509V3_CTX *context, X509 *certificate, int nid, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, context, nid, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_extensions(X509 *certificate, X509 *issuer,
                           const struct certificate_profile *profile)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    if (profile->alternative_name &&
        !(add_extension(&context, certificate, NID_subject_alt_name, profile->alternative_name) &&
          add_extension(&context, certificate, NID_ext_key_usage, "serverAuth")))
        return false;
    return add_extension(&context, certificate, NID_basic_constraints, profile->constraints) &&
           add_extension(&context, certificate, NID_key_usage, profile->usage) &&
           add_extension(&context, certificate, NID_subject_key_identifier, "hash") &&
           add_extension(&context, certificate, NID_authority_key_identifier, "keyid:always");
}

static bool add_name(X509 *certificate, const char *field, const char *value)
{
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
                                      (const uint8_t *)value, (int)strnlen(value, ub_common_name),
                                      -1, 0);
}

static bool set_dates(X509 *certificate, const X509 *issuer, int64_t lifetime_s)
{
    if (!lifetime_s)
        return X509_set1_notBefore(certificate, X509_get0_notBefore(issuer)) &&
               X509_set1_notAfter(certificate, X509_get0_notAfter(issuer));
    return X509_gmtime_adj(X509_getm_notBefore(certificate), -BACKDATE_S) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), lifetime_s);
}

/* Without an issuer the certificate signs itself. */
X509 *authority_certify(const struct authority *issuer, EVP_PKEY *key,
                        const struct certificate_profile *profile, struct error *err)
{
    CLEANUP(X509_free_cleanup) X509 *certificate = X509_new();
    X509 *signer = issuer ? issuer->certificate : certificate;
    uint64_t serial;
    crypto_random(&serial, sizeof(serial));

    if (certificate && key && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        set_dates(certificate, signer, profile->lifetime_s) &&
        add_name(certificate, "O", "Deskbox") &&
        add_name(certificate, "CN", profile->common_name) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(signer)) &&
        X509_set_pubkey(certificate, key) && add_extensions(certificate, signer, profile) &&
        X509_sign(certificate, issuer ? issuer->key : key, EVP_sha256()))
        return STEAL(certificate);
    authority_failed(err, "make a certificate");
    return NULL;
}

char *authority_write_pem(X509 *certificate, EVP_PKEY *key, struct error *err)
{
    CLEANUP(BIO_free_cleanup) BIO *out = BIO_new(BIO_s_mem());
    if (!out || !PEM_write_bio_X509(out, certificate) ||
        (key && !PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL))) {
        authority_failed(err, "write a certificate");
        return NULL;
    }
    char *text;
    long length = BIO_get_mem_data(out, &text);
    return xstrndup(text, (size_t)length);
}

struct authority *authority_from_pem(const char *pem, struct error *err)
{
    CLEANUP(BIO_free_cleanup) BIO *in = BIO_new_mem_buf(pem ? pem : "", -1);
    struct authority *authority = NEW(struct authority);
    authority->certificate = PEM_read_bio_X509(in, NULL, NULL, "");
    authority->key = PEM_read_bio_PrivateKey(in, NULL, NULL, "");

    if (authority->certificate && authority->key &&
        X509_check_private_key(authority->certificate, authority->key))
        authority->certificate_pem = authority_write_pem(authority->certificate, NULL, err);
    else
        authority_failed(err, "read a certificate followed by its key");
    if (authority->certificate_pem)
        return authority;
    authority_free(authority);
    return NULL;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    EVP_PKEY_free(authority->key);
    X509_free(authority->certificate);
    free(authority->certificate_pem);
    free(authority);
}
