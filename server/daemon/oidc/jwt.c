#include "server/daemon/oidc/jwt.h"

#include "common/limits.h"
#include "common/text.h"

#include <jose/jose.h>

#define JWT_BYTES (32 * KIB)
#define CLOCKS_DIFFER_S 60
#define LAST_SECOND 253402300799.0 /* of the year 9999 */

/* Only those with a public key. With HS256, anyone who knows the key could sign. */
static const char *const ALGORITHMS[] = {"RS256", "RS384", "RS512", "PS256", "PS384",
                                         "PS512", "ES256", "ES384", "ES512"};

/* The compact form as the JSON that libjose takes, or NULL. */
static json_t *split(const char *text)
{
    const char *payload = strchr(text, '.'), *signature = payload ? strchr(payload + 1, '.') : NULL;
    size_t length = strspn(text, JOSE_B64_MAP ".");
    if (!signature || strchr(signature + 1, '.') || text[length] || length > JWT_BYTES)
        return NULL;
    return json_pack("{ss% ss% ss}", "protected", text, (size_t)(payload - text), "payload",
                     payload + 1, (size_t)(signature - payload - 1), "signature", signature + 1);
}

/* Unlike libjose's own decoding, this refuses a member that is given twice. */
static json_t *decode(const json_t *jws, const char *part)
{
    const json_t *encoded = json_object_get(jws, part);
    AUTO_FREE char *text = xmalloc(json_string_length(encoded) + 1);
    size_t length = jose_b64_dec(encoded, text, json_string_length(encoded));
    struct error ignored;
    json_auto_t *value = length == SIZE_MAX ? NULL : json_parse(text, length, &ignored);
    return json_is_object(value) ? STEAL(value) : NULL;
}

static bool check_header(const json_t *header, struct error *err)
{
    const char *algorithm = json_get_string(header, "alg", "");
    if (json_object_get(header, "crit"))
        return error_set(err, ERROR_UNAUTHORIZED, "the token has a critical extension");
    for (size_t i = 0; i < ARRAY_SIZE(ALGORITHMS); i++)
        if (text_equal(algorithm, ALGORITHMS[i]))
            return true;
    return error_set(err, ERROR_UNAUTHORIZED,
                     "the token's algorithm is \"%.20s\"; it must be signed with RSA or ECDSA",
                     algorithm);
}

static void ignore_error(void *owner, const char *file, int line, uint64_t code, const char *format,
                         va_list arguments)
{
}

static bool check_signature(const json_t *jws, const char *key_id, const json_t *keys,
                            struct error *err)
{
    jose_cfg_auto_t *quiet = jose_cfg();
    jose_cfg_set_err_func(quiet, ignore_error, NULL);
    bool known = false;
    size_t index;
    json_t *key;
    json_array_foreach(keys, index, key) {
        if (key_id && !text_equal(key_id, json_get_string(key, "kid", NULL)))
            continue;
        known = true;
        if (jose_jws_ver(quiet, jws, NULL, key, false))
            return true;
    }
    return known ? error_set(err, ERROR_UNAUTHORIZED, "the token's signature is not the provider's")
                 : error_set(err, ERROR_NOT_FOUND, "the token's key is not one of the provider's");
}

static bool check_claims(const json_t *claims, const struct jwt_expected *expected,
                         struct error *err)
{
    const json_t *audience = json_object_get(claims, "aud");
    double expires_s = json_number_value(json_object_get(claims, "exp"));
    if (!text_equal(json_get_string(claims, "iss", NULL), expected->issuer))
        return error_set(err, ERROR_UNAUTHORIZED, "the token's issuer is not %.200s",
                         expected->issuer);
    if (!text_equal(json_string_value(audience), expected->audience) &&
        !json_array_has_string(audience, expected->audience))
        return error_set(err, ERROR_UNAUTHORIZED, "the token's audience is not %.200s",
                         expected->audience);
    if (expires_s <= 0 || expires_s > LAST_SECOND)
        return error_set(err, ERROR_UNAUTHORIZED, "the token does not say when it expires");
    if (expires_s <= (double)expected->now_s)
        return error_set(err, ERROR_UNAUTHORIZED, "the token has expired");
    if (json_number_value(json_object_get(claims, "nbf")) >
        (double)(expected->now_s + CLOCKS_DIFFER_S))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "the token is not valid yet; check the server's clock");
    return *json_get_string(claims, "sub", "") ||
           error_set(err, ERROR_UNAUTHORIZED, "the token does not say whose it is");
}

json_t *jwt_verify(const char *text, const struct jwt_expected *expected, struct error *err)
{
    json_auto_t *jws = split(text);
    json_auto_t *header = jws ? decode(jws, "protected") : NULL;
    json_auto_t *claims = header ? decode(jws, "payload") : NULL;
    if (!claims) {
        error_set(err, ERROR_UNAUTHORIZED, "the token is not a signed JSON Web Token");
        return NULL;
    }
    return check_header(header, err) &&
                   check_signature(jws, json_get_string(header, "kid", NULL), expected->keys,
                                   err) &&
                   check_claims(claims, expected, err)
               ? STEAL(claims)
               : NULL;
}
