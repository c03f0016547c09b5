#include "server/daemon/e2b/signed_url.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/http/request.h"

#include <openssl/crypto.h>

/* A SHA-256 in base64 with no padding. */
#define SIGNATURE_LENGTH 43

struct claim {
    const char *signature;
    EVP_MD_CTX *before; /* has hashed what comes before the access token, which may be long */
    const char *expiry; /* or NULL */
};

static bool is_signed_by(void *owner, const char *access_token)
{
    const struct claim *claim = owner;
    AUTO_FREE char *rest =
        xasprintf("%s%s%s", access_token, claim->expiry ? ":" : "", claim->expiry ?: "");
    uint8_t digest[SHA256_SIZE];
    EVP_MD_CTX *hash = crypto_sha256_start();
    bool hashed = EVP_MD_CTX_copy_ex(hash, claim->before) &&
                  EVP_DigestUpdate(hash, rest, strlen(rest)) &&
                  EVP_DigestFinal_ex(hash, digest, NULL);
    EVP_MD_CTX_free(hash);
    AUTO_BUFFER struct buffer proper = {0};
    crypto_base64_encode(&proper, digest, sizeof(digest));
    return hashed && CRYPTO_memcmp(proper.data, claim->signature, SIGNATURE_LENGTH) == 0;
}

static bool read_claim(const struct request *request, struct claim *claim, struct error *err)
{
    uint64_t expiry_s = INT64_MAX;
    claim->signature = text_after(request_query(request, "signature") ?: "", "v1_");
    claim->expiry = request_query(request, "signature_expiration");
    if (!claim->signature || strlen(claim->signature) != SIGNATURE_LENGTH)
        return error_set(err, ERROR_UNAUTHORIZED,
                         "/files takes only the URLs of uploadUrl() and downloadUrl(); for all "
                         "else, E2B_SANDBOX_URL must end in /e2b");
    /* Both are signed with colons between, so a user's name with one could be part of a path. */
    if (strchr(request_query(request, "username") ?: "", ':'))
        return error_set(err, ERROR_BAD_REQUEST, "a user's name has no colon");
    if (!request_query_number(request, "signature_expiration", INT64_MAX, &expiry_s, err))
        return false;
    return (int64_t)expiry_s >= clock_wall_ms() / 1000 ||
           error_set(err, ERROR_UNAUTHORIZED, "the signature has expired");
}

static bool authenticate(void *owner, struct request *request, const char *secret,
                         struct error *err)
{
    struct claim claim;
    if (!read_claim(request, &claim, err))
        return false;
    const char *verb =
        request->hops ? request_query(request, SIGNED_URL_VERB) : request->route->verb;
    AUTO_FREE char *before = xasprintf("%s:%s:%s:", request_query(request, "path") ?: "",
                                       text_equal(verb, "GET") ? "read" : "write",
                                       request_query(request, "username") ?: "");
    claim.before = crypto_sha256_start();
    EVP_DigestUpdate(claim.before, before, strlen(before));
    AUTO_FREE char *access_token = e2b_find_access_token(owner, is_signed_by, &claim, err);
    EVP_MD_CTX_free(claim.before);
    if (!access_token && err->code == ERROR_UNAUTHORIZED &&
        ((struct e2b *)owner)->sessions->config->fleet) {
        request->token = (struct token){.roles = ROLE_AGENT};
        return true;
    }
    return access_token && e2b_authenticate_guest(owner, request, access_token, err);
}

const struct route_dialect SIGNED_URL_DIALECT = {
    .refuse = e2b_refuse_guest, .authenticate = authenticate, .any_origin = true};

void signed_url_preflight(void *owner, struct request *request)
{
    respond_header(request, "Access-Control-Allow-Methods", "GET, POST");
    respond_header(request, "Access-Control-Allow-Headers", "*");
    e2b_respond(request, 204, NULL);
}

bool signed_url_is_used(const struct request *request)
{
    return request->route->dialect == &SIGNED_URL_DIALECT;
}
