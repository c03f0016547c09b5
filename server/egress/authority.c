#include "server/egress/authority.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/text.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define DAY_S 86400L
#define ROOT_LIFETIME_S (DAY_S * 365 * 20)
#define BACKDATE_S DAY_S /* a guest's clock may lag */
#define ROOT_FILE_MAX ((size_t)64 * 1024)
#define CACHED_HOSTS 64

DEFINE_CLEANUP(BIO, BIO_free)
DEFINE_CLEANUP(X509, X509_free)
DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)

struct authority {
    X509 *certificate;
    EVP_PKEY *key;
    char *certificate_pem;
    EVP_PKEY *host_key; /* one for all hosts: the worker holds them all anyway */
    struct {
        char *host;
        X509 *certificate;
    } cache[CACHED_HOSTS];
    size_t oldest;
};

/* The values are in the syntax of x509v3_config(5). */
struct profile {
    const char *common_name;
    const char *constraints;
    const char *usage;
    const char *alternative_name; /* for a server's certificate */
    int64_t lifetime_s;           /* or 0 for the issuer's dates, whatever the clock says now */
};

static bool openssl_failed(struct error *err, const char *what)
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

static bool add_extensions(X509 *certificate, X509 *issuer, const struct profile *profile)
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
static X509 *certify(const struct authority *issuer, EVP_PKEY *key, const struct profile *profile,
                     struct error *err)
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
    openssl_failed(err, "make a certificate");
    return NULL;
}

/* `key` may be NULL. */
static char *to_pem(X509 *certificate, EVP_PKEY *key, struct error *err)
{
    CLEANUP(BIO_free_cleanup) BIO *out = BIO_new(BIO_s_mem());
    if (!out || !PEM_write_bio_X509(out, certificate) ||
        (key && !PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL))) {
        openssl_failed(err, "write a certificate");
        return NULL;
    }
    char *text;
    long length = BIO_get_mem_data(out, &text);
    return xstrndup(text, (size_t)length);
}

static char *new_authority_pem(const struct authority *issuer, const char *name, int64_t lifetime_s,
                               struct error *err)
{
    struct profile profile = {
        .common_name = name,
        .constraints = issuer ? "critical,CA:TRUE,pathlen:0" : "critical,CA:TRUE,pathlen:1",
        .usage = "critical,keyCertSign,cRLSign",
        .lifetime_s = lifetime_s,
    };
    CLEANUP(EVP_PKEY_free_cleanup) EVP_PKEY *key = EVP_EC_gen("P-256");
    CLEANUP(X509_free_cleanup) X509 *certificate = certify(issuer, key, &profile, err);
    return certificate ? to_pem(certificate, key, err) : NULL;
}

struct authority *authority_from_pem(const char *pem, struct error *err)
{
    CLEANUP(BIO_free_cleanup) BIO *in = BIO_new_mem_buf(pem ? pem : "", -1);
    struct authority *authority = NEW(struct authority);
    authority->certificate = PEM_read_bio_X509(in, NULL, NULL, "");
    authority->key = PEM_read_bio_PrivateKey(in, NULL, NULL, "");

    if (authority->certificate && authority->key &&
        X509_check_private_key(authority->certificate, authority->key))
        authority->certificate_pem = to_pem(authority->certificate, NULL, err);
    else
        openssl_failed(err, "read a certificate followed by its key");
    if (authority->certificate_pem)
        return authority;
    authority_free(authority);
    return NULL;
}

static bool create_root(const char *path, struct buffer *out, struct error *err)
{
    char suffix[9];
    crypto_random_name(suffix, sizeof(suffix));
    AUTO_FREE char *name = xasprintf("Deskbox egress root %s", suffix);
    AUTO_FREE char *pem = new_authority_pem(NULL, name, ROOT_LIFETIME_S, err);
    if (!pem)
        return false;
    buffer_append_text(out, pem);
    return file_commit(AT_FDCWD, path, 0600, out->data, out->length, err);
}

struct authority *authority_open(const char *folder, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/egress-ca.pem", folder);
    AUTO_BUFFER struct buffer pem = {0};
    if (!file_read(AT_FDCWD, path, ROOT_FILE_MAX, &pem, err) &&
        (err->code != ERROR_NOT_FOUND || !create_root(path, &pem, err)))
        return NULL;

    struct authority *root = authority_from_pem(buffer_text(&pem), err);
    if (!root)
        error_prefix(err, "%s is damaged; remove it to get a new one", path);
    return root;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    for (size_t i = 0; i < CACHED_HOSTS; i++) {
        free(authority->cache[i].host);
        X509_free(authority->cache[i].certificate);
    }
    EVP_PKEY_free(authority->host_key);
    EVP_PKEY_free(authority->key);
    X509_free(authority->certificate);
    free(authority->certificate_pem);
    free(authority);
}

const char *authority_certificate(const struct authority *authority)
{
    return authority->certificate_pem;
}

char *authority_issue(const struct authority *root, const char *session, int64_t lifetime_s,
                      struct error *err)
{
    AUTO_FREE char *name = xasprintf("Deskbox session %s", session);
    return new_authority_pem(root, name, lifetime_s, err);
}

static X509 *host_certificate(struct authority *authority, const char *host, struct error *err)
{
    for (size_t i = 0; i < CACHED_HOSTS; i++)
        if (text_equal(authority->cache[i].host, host))
            return authority->cache[i].certificate;

    struct in_addr unused;
    bool is_address = strchr(host, ':') || inet_pton(AF_INET, host, &unused) == 1;
    AUTO_FREE char *name = xasprintf("%s:%s", is_address ? "IP" : "DNS", host);
    struct profile profile = {
        .common_name = host,
        .constraints = "critical,CA:FALSE",
        .usage = "critical,digitalSignature",
        .alternative_name = name,
    };
    if (!authority->host_key)
        authority->host_key = EVP_EC_gen("P-256");
    X509 *certificate = certify(authority, authority->host_key, &profile, err);
    if (!certificate)
        return NULL;

    size_t slot = authority->oldest++ % CACHED_HOSTS;
    free(authority->cache[slot].host);
    X509_free(authority->cache[slot].certificate);
    authority->cache[slot].host = xstrdup(host);
    authority->cache[slot].certificate = certificate;
    return certificate;
}

bool authority_impersonate(struct authority *authority, SSL *tls, const char *host,
                           struct error *err)
{
    X509 *certificate = host_certificate(authority, host, err);
    if (!certificate)
        return false;
    if (!SSL_use_certificate(tls, certificate) || !SSL_use_PrivateKey(tls, authority->host_key) ||
        !SSL_add1_chain_cert(tls, authority->certificate))
        return openssl_failed(err, "present a certificate");
    return true;
}
