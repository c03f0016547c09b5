#include "server/daemon/oidc/provider.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/curl/curl.h"
#include "server/daemon/oidc/jwt.h"
#include "server/daemon/oidc/person.h"
#include "server/daemon/oidc/settings.h"

#include <jose/b64.h>

#define TIMEOUT_MS 10000
#define ANSWER_BYTES MIB
#define RANDOM_LENGTH 52 /* 260 bits */

/* One conversation, over one connection. */
struct provider {
    const json_t *settings;
    CURL *curl;
    json_t *metadata; /* its discovery document */
};

static void provider_close(struct provider *provider)
{
    curl_easy_cleanup(provider->curl);
    json_decref(provider->metadata);
}

#define AUTO_PROVIDER CLEANUP(provider_close)

static const char *setting(const struct provider *provider, const char *name)
{
    return json_get_string(provider->settings, name, NULL);
}

static size_t on_body(char *data, size_t size, size_t count, void *body)
{
    return buffer_append_within(body, data, size * count, ANSWER_BYTES) ? size * count : 0;
}

/* A GET, or with `form` a POST. `authorization` may be NULL. */
static json_t *ask(struct provider *provider, const char *url, const char *authorization,
                   const char *form, struct error *err)
{
    AUTO_BUFFER struct buffer body = {0};
    AUTO_CURL_LIST struct curl_slist *headers = curl_slist_append(NULL, "Accept: application/json");
    if (authorization)
        headers = curl_slist_append(headers, authorization);
    curl_prepare(provider->curl,
                 &(struct curl_options){NULL, url, headers, on_body, &body, TIMEOUT_MS,
                                        .ca_pem = setting(provider, "ca"),
                                        .no_proxy = text_after(url, "http:")});
    if (form)
        curl_easy_setopt(provider->curl, CURLOPT_POSTFIELDS, form);
    CURLcode code = curl_easy_perform(provider->curl);
    long status = curl_status(provider->curl);
    json_auto_t *answer = json_parse(buffer_text(&body), body.length, err);
    const char *refusal = json_get_string(answer, "error", NULL);
    if (code != CURLE_OK)
        error_set(err, ERROR_UNAVAILABLE, "the sign-in provider does not answer at %.200s: %s", url,
                  curl_easy_strerror(code));
    else if (refusal && form && status < 500)
        error_set(err, ERROR_UNAUTHORIZED, "the sign-in provider refused: %.60s (%.200s)", refusal,
                  json_get_string(answer, "error_description", "it gave no reason"));
    else if (status != 200 || !json_is_object(answer))
        error_set(err, ERROR_UNAVAILABLE, "the sign-in provider answered %.200s with status %ld%s",
                  url, status, status == 200 ? ", and no JSON" : "");
    else
        return STEAL(answer);
    return NULL;
}

static const char *endpoint(const struct provider *provider, const char *name, struct error *err)
{
    const char *url = json_get_string(provider->metadata, name, "");
    if (oidc_check_url(name, url, err))
        return url;
    err->code = ERROR_UNAVAILABLE;
    error_prefix(err, "the sign-in provider cannot be used");
    return NULL;
}

static bool provider_open(struct provider *provider, const json_t *settings, struct error *err)
{
    *provider = (struct provider){settings, curl_easy_init()};
    const char *issuer = setting(provider, "issuer");
    AUTO_FREE char *url = xasprintf("%s%s.well-known/openid-configuration", issuer,
                                    text_ends_with(issuer, "/") ? "" : "/");
    if (!(provider->metadata = ask(provider, url, NULL, NULL, err)))
        return false;
    const char *own_name = json_get_string(provider->metadata, "issuer", "");
    return text_equal(own_name, issuer) ||
           error_set(err, ERROR_UNAVAILABLE,
                     "the sign-in provider calls itself \"%.200s\"; the issuer in the file of "
                     "--oidc must be exactly that",
                     own_name);
}

static bool supports(const struct provider *provider, const char *list, const char *item)
{
    return json_array_has_string(json_object_get(provider->metadata, list), item);
}

/* Some providers give groups only for that scope, and others refuse a scope that they lack. */
static const char *scopes_of(const struct provider *provider)
{
    return setting(provider, "scopes")
               ?: supports(provider, "scopes_supported", "groups") ? "openid profile email groups"
                                                                   : "openid profile email";
}

static json_t *fetch_keys(struct provider *provider, struct error *err)
{
    const char *url = endpoint(provider, "jwks_uri", err);
    json_auto_t *set = url ? ask(provider, url, NULL, NULL, err) : NULL;
    json_t *keys = json_object_get(set, "keys");
    if (json_array_size(keys) > 0)
        return json_incref(keys);
    if (set)
        error_set(err, ERROR_UNAVAILABLE, "the sign-in provider lists no keys at %.200s", url);
    return NULL;
}

static void append_escaped(struct buffer *out, const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    buffer_append_text(out, escaped);
    curl_free(escaped);
}

/* Steals `fields`, an object of strings. */
static char *form_of(json_t *fields)
{
    AUTO_BUFFER struct buffer form = {0};
    const char *name;
    json_t *value;
    json_object_foreach(fields, name, value) {
        buffer_printf(&form, "%s%s=", form.length ? "&" : "", name);
        append_escaped(&form, json_string_value(value));
    }
    json_decref(fields);
    return xstrdup(buffer_text(&form));
}

/* It ties the ID token to the browser that holds the verifier, even if the provider ignores PKCE.
 */
static struct sha256_hex nonce_of(const char *verifier)
{
    return crypto_hmac(verifier, strlen(verifier), "nonce");
}

json_t *provider_start(const json_t *settings, bool fresh, struct error *err)
{
    AUTO_PROVIDER struct provider provider = {0};
    const char *url = provider_open(&provider, settings, err)
                          ? endpoint(&provider, "authorization_endpoint", err)
                          : NULL;
    if (!url)
        return NULL;
    char state[RANDOM_LENGTH + 1], verifier[RANDOM_LENGTH + 1];
    uint8_t digest[SHA256_SIZE];
    crypto_random_name(state, sizeof(state));
    crypto_random_name(verifier, sizeof(verifier));
    crypto_sha256_bytes(verifier, RANDOM_LENGTH, digest);
    AUTO_FREE char *query = form_of(json_pack(
        "{ss ss ss ss ss ss so ss ss*}", "response_type", "code", "client_id",
        setting(&provider, "client_id"), "redirect_uri", setting(&provider, "redirect_uri"),
        "scope", scopes_of(&provider), "state", state, "nonce", nonce_of(verifier).text,
        "code_challenge", jose_b64_enc(digest, sizeof(digest)), "code_challenge_method", "S256",
        "prompt", fresh ? "login" : NULL));
    return json_pack("{ss++ ss ss}", "url", url, strchr(url, '?') ? "&" : "?", query, "state",
                     state, "verifier", verifier);
}

static char *basic_authorization(const char *id, const char *secret)
{
    AUTO_BUFFER struct buffer pair = {0};
    AUTO_BUFFER struct buffer encoded = {0};
    append_escaped(&pair, id);
    buffer_append_text(&pair, ":");
    append_escaped(&pair, secret);
    crypto_base64_encode(&encoded, pair.data, pair.length);
    return xasprintf("Authorization: Basic %s", buffer_text(&encoded));
}

static json_t *trade_code(struct provider *provider, const char *code, const char *verifier,
                          struct error *err)
{
    static const char METHODS[] = "token_endpoint_auth_methods_supported";
    const char *url = endpoint(provider, "token_endpoint", err);
    const char *id = setting(provider, "client_id"), *secret = setting(provider, "client_secret");
    bool in_form = !secret || (supports(provider, METHODS, "client_secret_post") &&
                               !supports(provider, METHODS, "client_secret_basic"));
    AUTO_FREE char *authorization = in_form ? NULL : basic_authorization(id, secret);
    AUTO_FREE char *form = form_of(
        json_pack("{ss ss ss ss ss* ss*}", "grant_type", "authorization_code", "code", code,
                  "code_verifier", verifier, "redirect_uri", setting(provider, "redirect_uri"),
                  "client_id", in_form ? id : NULL, "client_secret", in_form ? secret : NULL));
    return url ? ask(provider, url, authorization, form, err) : NULL;
}

static json_t *read_id_token(struct provider *provider, const char *text, const char *verifier,
                             struct error *err)
{
    const char *client = setting(provider, "client_id");
    json_auto_t *keys = fetch_keys(provider, err);
    if (!keys)
        return NULL;
    struct jwt_expected expected = {keys, setting(provider, "issuer"), client,
                                    clock_wall_ms() / 1000};
    json_auto_t *claims = jwt_verify(text, &expected, err);
    if (claims && !text_equal(json_get_string(claims, "azp", client), client))
        error_set(err, ERROR_UNAUTHORIZED, "the token was issued to another client");
    else if (claims && !text_equal(json_get_string(claims, "nonce", NULL), nonce_of(verifier).text))
        error_set(err, ERROR_UNAUTHORIZED, "the token belongs to another sign-in");
    else if (claims)
        return STEAL(claims);
    err->code = ERROR_UNAUTHORIZED;
    error_prefix(err, "the provider's ID token is refused");
    return NULL;
}

/* Many providers keep names and groups out of the ID token. */
static bool add_user_info(struct provider *provider, json_t *claims, const char *access_token,
                          struct error *err)
{
    if (!json_object_get(provider->metadata, "userinfo_endpoint") ||
        (person_groups(provider->settings, claims) && json_object_get(claims, "name")))
        return true;
    AUTO_FREE char *authorization = xasprintf("Authorization: Bearer %s", access_token);
    text_make_printable(authorization);
    const char *url = endpoint(provider, "userinfo_endpoint", err);
    json_auto_t *info = url ? ask(provider, url, authorization, NULL, err) : NULL;
    if (!info)
        return false;
    if (!json_equal(json_object_get(info, "sub"), json_object_get(claims, "sub")))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "the provider's ID token and its user info are about different people");
    /* `email_verified` speaks only of the address that came with it. */
    if (json_object_get(claims, "email") &&
        !json_equal(json_object_get(claims, "email"), json_object_get(info, "email")))
        json_object_del(info, "email_verified");
    return json_object_update_missing(claims, info) == 0;
}

json_t *provider_finish(const json_t *settings, const char *code, const char *verifier,
                        struct error *err)
{
    AUTO_PROVIDER struct provider provider = {0};
    json_auto_t *tokens =
        provider_open(&provider, settings, err) ? trade_code(&provider, code, verifier, err) : NULL;
    json_auto_t *claims =
        tokens ? read_id_token(&provider, json_get_string(tokens, "id_token", ""), verifier, err)
               : NULL;
    return claims && add_user_info(&provider, claims, json_get_string(tokens, "access_token", ""),
                                   err)
               ? STEAL(claims)
               : NULL;
}

json_t *provider_describe(const json_t *settings, struct error *err)
{
    AUTO_PROVIDER struct provider provider = {0};
    json_t *keys = provider_open(&provider, settings, err) ? fetch_keys(&provider, err) : NULL;
    return keys ? json_pack("{so ss}", "keys", keys, "scopes", scopes_of(&provider)) : NULL;
}
