#include "server/daemon/oidc/settings.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/curl/curl.h"
#include "server/daemon/tokens/grants.h"
#include "server/protocol/token.h"

#define SIGN_IN_DEFAULT_S (8 * 3600)
#define SIGN_IN_MOST_S (30 * 86400)

DEFINE_CLEANUP(CURLU, curl_url_cleanup)

static const struct field FIELDS[] = {
    {"issuer", FIELD_TEXT, "The provider's URL, as its tokens spell it", true, .min = 1, 500},
    {"client_id", FIELD_TEXT, "Deskbox's, at the provider", true, .min = 1, 500},
    {"client_secret_file", FIELD_TEXT, "Holds its secret, if it has one"},
    {"ca_file", FIELD_TEXT, "Holds the authorities of the provider's HTTPS, as PEM"},
    {"name", FIELD_TEXT, "What the console calls the provider", .min = 1, 40},
    {"scopes", FIELD_TEXT, "With spaces between", .min = 1, 500},
    {"groups_claim", FIELD_TEXT, "The claim that lists a person's groups", .min = 1, 200},
    {"sign_in_s", FIELD_INTEGER, "How long a sign-in lasts", .min = 1, SIGN_IN_MOST_S},
    {"mcp_audience", FIELD_TEXT, "Of the access tokens for /mcp", .min = 1, 500},
    {"access", FIELD_LIST, "Who is let in, and as what", true, .min = 1, 1000},
    {0},
};

static const struct field RULE_FIELDS[] = {
    {"group", FIELD_TEXT, "Whose members it is for", .min = 1, 500},
    {"email", FIELD_TEXT, "Or the one person whom it is for", .min = 1, 254},
    {"roles", FIELD_TEXT_LIST, "What they may do", true, .min = 1, 5},
    {"project", FIELD_TEXT, "Where", .min = 1, NAME_SIZE - 1},
    GRANT_FIELDS,
    {0},
};

bool oidc_check_url(const char *name, const char *url, struct error *err)
{
    CLEANUP(curl_url_cleanup_cleanup) CURLU *parsed = curl_url();
    char *host = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, CURLUPART_HOST, &host, 0);
    bool local =
        text_equal(host, "localhost") || text_equal(host, "127.0.0.1") || text_equal(host, "[::1]");
    bool safe = host && (text_after(url, "https://") || (local && text_after(url, "http://")));
    curl_free(host);
    return safe || error_set(err, ERROR_BAD_REQUEST,
                             "%s must be an https:// URL, or an http:// one on localhost, not "
                             "\"%.200s\"",
                             name, url);
}

static bool rule_check(json_t *rule, struct error *err)
{
    unsigned roles;
    if (!json_is_object(rule))
        return error_set(err, ERROR_BAD_REQUEST, "it must be an object");
    if (!fields_check(RULE_FIELDS, rule, err))
        return false;
    if (!json_object_get(rule, "group") == !json_object_get(rule, "email"))
        return error_set(err, ERROR_BAD_REQUEST, "it must have either a group or an email");
    json_object_update_missing_new(rule, json_pack("{ss}", "project", "default"));
    return roles_parse(json_object_get(rule, "roles"), &roles, err) &&
           token_check_project(&(struct token){.crosses_projects = true},
                               json_get_string(rule, "project", ""), err) &&
           grants_check(rule, err);
}

static bool settings_check(json_t *settings, struct error *err)
{
    if (!fields_check(FIELDS, settings, err))
        return false;
    size_t index;
    json_t *rule;
    json_array_foreach(json_object_get(settings, "access"), index, rule)
        if (!rule_check(rule, err))
            return error_prefix(err, "access[%zu]", index);
    if (json_equal(json_object_get(settings, "mcp_audience"),
                   json_object_get(settings, "client_id")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "mcp_audience must differ from client_id, or an ID token would pass for "
                         "an access token");
    return oidc_check_url("issuer", json_get_string(settings, "issuer", ""), err) &&
           config_read_named_file(settings, "client_secret", file_read_secret, err) &&
           config_read_named_file(settings, "ca", crypto_read_certificates, err);
}

json_t *oidc_settings_read(const char *path, const char *public_url, struct error *err)
{
    /* The audience must not come from a request's Host, which its sender chooses. */
    if (!public_url) {
        error_set(err, ERROR_BAD_REQUEST,
                  "--oidc needs --public-url, the address at which people reach this server");
        return NULL;
    }
    json_t *settings = config_read_settings(path, settings_check, err);
    json_object_update_missing_new(
        settings,
        json_pack("{ss ss si ss+ ss+ ss+}", "name", "single sign-on", "groups_claim", "groups",
                  "sign_in_s", SIGN_IN_DEFAULT_S, "redirect_uri", public_url, "/console/",
                  "resource", public_url, "/mcp", "mcp_audience", public_url, "/mcp"));
    return settings;
}
