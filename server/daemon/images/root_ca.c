#include "server/daemon/images/root_ca.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"

#define ROOT_LIFETIME_S (86400L * 365 * 20)
#define ROOT_FILE_MAX (64 * KIB)

DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)

static char *new_authority_pem(const struct authority *issuer, const char *name, int64_t lifetime_s,
                               struct error *err)
{
    struct certificate_profile profile = {
        .common_name = name,
        .constraints = issuer ? "critical,CA:TRUE,pathlen:0" : "critical,CA:TRUE,pathlen:1",
        .usage = "critical,keyCertSign,cRLSign",
        .lifetime_s = lifetime_s,
    };
    CLEANUP(EVP_PKEY_free_cleanup) EVP_PKEY *key = EVP_EC_gen("P-256");
    CLEANUP(X509_free_cleanup) X509 *certificate = authority_certify(issuer, key, &profile, err);
    return certificate ? authority_write_pem(certificate, key, err) : NULL;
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

struct authority *root_ca_open(const char *folder, struct error *err)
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

char *root_ca_issue(const struct authority *root, const char *session, int64_t lifetime_s,
                    struct error *err)
{
    AUTO_FREE char *name = xasprintf("Deskbox session %s", session);
    return new_authority_pem(root, name, lifetime_s, err);
}
