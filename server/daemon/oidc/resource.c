#include "server/daemon/oidc/resource.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "common/timer.h"
#include "server/daemon/http/request.h"
#include "server/daemon/oidc/jwt.h"
#include "server/daemon/oidc/person.h"
#include "server/daemon/oidc/provider.h"
#include "server/daemon/store/tokens.h"

#define MCP_PATH "/mcp"
#define METADATA_PATH "/.well-known/oauth-protected-resource" MCP_PATH
#define REFRESH_MS (5 * 60 * 1000)
#define RETRY_MS 5000                 /* also the least time between two fetches */
#define KEYS_LAST_MS (60 * 60 * 1000) /* a key that the provider has withdrawn works no longer */

struct resource {
    uv_loop_t *loop;
    const json_t *settings;
    struct database *database;
    char *challenge;
    json_t *provider; /* from provider_describe(), or NULL */
    int64_t fetched_ms, tried_ms;
    struct timer refresh;
    bool fetching, failing, closed;
    /* The thread has these two while `fetching`. */
    json_t *fetched;
    struct error fetch_error;
};

static void fetch_on_thread(void *owner)
{
    struct resource *resource = owner;
    resource->fetched = provider_describe(resource->settings, &resource->fetch_error);
}

static void on_fetched(void *owner)
{
    struct resource *resource = owner;
    if (!resource->fetched && !resource->failing)
        log_warning("%s", resource->fetch_error.message);
    resource->fetching = false;
    resource->failing = !resource->fetched;
    resource->tried_ms = clock_monotonic_ms();
    if (resource->fetched) {
        json_replace(&resource->provider, STEAL(resource->fetched));
        resource->fetched_ms = resource->tried_ms;
    }
    if (!resource->closed)
        timer_start(&resource->refresh, resource->failing ? RETRY_MS : REFRESH_MS);
}

static void fetch(void *owner)
{
    struct resource *resource = owner;
    if (resource->fetching)
        return;
    resource->fetching = true;
    background_run(resource->loop, fetch_on_thread, on_fetched, resource);
}

struct resource *resource_open(uv_loop_t *loop, const json_t *settings, struct database *database)
{
    struct resource *resource = NEW(struct resource);
    *resource = (struct resource){loop, settings, database};
    timer_init(&resource->refresh, loop, fetch, resource);
    if (settings) {
        const char *url = json_get_string(settings, "resource", "");
        resource->challenge = xasprintf("Bearer resource_metadata=\"%.*s" METADATA_PATH "\"",
                                        (int)(strlen(url) - strlen(MCP_PATH)), url);
        fetch(resource);
    }
    return resource;
}

void resource_close(struct resource *resource)
{
    if (!resource)
        return;
    resource->closed = true;
    timer_free(&resource->refresh);
}

void resource_free(struct resource *resource)
{
    if (!resource)
        return;
    json_decref(resource->provider);
    free(resource->challenge);
    free(resource);
}

static bool check_provider(const struct resource *resource, struct error *err)
{
    return (resource->provider && clock_monotonic_ms() - resource->fetched_ms < KEYS_LAST_MS) ||
           error_set(
               err, ERROR_UNAVAILABLE,
               "the sign-in provider's keys are not known, as it has not answered; try again");
}

static json_t *verify(struct resource *resource, const char *text, struct error *err)
{
    if (!check_provider(resource, err))
        return NULL;
    struct jwt_expected expected = {json_object_get(resource->provider, "keys"),
                                    json_get_string(resource->settings, "issuer", ""),
                                    json_get_string(resource->settings, "mcp_audience", ""),
                                    clock_wall_ms() / 1000};
    json_t *claims = jwt_verify(text, &expected, err);
    if (claims || err->code != ERROR_NOT_FOUND)
        return claims;
    /* The provider may have a new key. */
    if (clock_monotonic_ms() - resource->tried_ms >= RETRY_MS)
        fetch(resource);
    err->code = ERROR_UNAUTHORIZED;
    if (resource->fetching)
        error_set(err, ERROR_UNAVAILABLE,
                  "the token's key is not known, so the provider's are being fetched; try again");
    return NULL;
}

/* It stays the same when a client renews its access token, so that its MCP session goes on. */
static json_t *id_of(const json_t *claims, const char *project)
{
    const char *client = json_get_string(claims, "client_id", json_get_string(claims, "azp", ""));
    json_auto_t *parts = json_pack("[s s s]", json_get_string(claims, "sub", ""), client, project);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, parts);
    return json_sprintf("oauth.%.32s", crypto_sha256(text.data, text.length).text);
}

bool resource_claims(const struct resource *resource, const char *secret)
{
    return resource->settings && strchr(secret, '.');
}

bool resource_authenticate(struct resource *resource, const struct request *request,
                           const char *secret, struct token *token, struct error *err)
{
    if (!resource_challenge(resource, request->route))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "the provider's access tokens are only for " MCP_PATH
                         "; use a token of this server's");
    json_auto_t *claims = verify(resource, secret, err);
    json_auto_t *document =
        claims ? person_admit(resource->settings, claims, request_query(request, "project"),
                              PERSON_AS_AGENT, err)
               : NULL;
    if (!document)
        return false;
    double expires_s = json_number_value(json_object_get(claims, "exp"));
    json_object_set_new(document, "id", id_of(claims, json_get_string(document, "project", "")));
    json_object_set_new(document, "expires_at", json_time((int64_t)(expires_s * 1000)));
    return tokens_keep_in_memory(resource->database, document, err) &&
           tokens_read(document, token, err);
}

const char *resource_challenge(const struct resource *resource, const struct route *route)
{
    return route && text_equal(route->pattern, MCP_PATH) ? resource->challenge : NULL;
}

static void get_metadata(void *owner, struct request *request)
{
    const struct resource *resource = owner;
    struct error err;
    if (!resource->settings)
        error_set(&err, ERROR_NOT_FOUND, "this server takes only its own tokens");
    if (!resource->settings || !check_provider(resource, &err)) {
        respond_error(request, &err);
        return;
    }
    AUTO_FREE char *names = json_copy_string(resource->provider, "scopes");
    json_t *scopes = json_array();
    for (char *rest = names, *name; (name = strsep(&rest, " "));)
        if (*name)
            json_array_append_new(scopes, json_string(name));
    respond_json(
        request, 200,
        json_pack("{ss s[s] so s[s] ss}", "resource",
                  json_get_string(resource->settings, "resource", ""), "authorization_servers",
                  json_get_string(resource->settings, "issuer", ""), "scopes_supported", scopes,
                  "bearer_methods_supported", "header", "resource_name", "Deskbox"));
}

const struct route resource_routes[] = {
    {"GET", METADATA_PATH, ROLES_PUBLIC, get_metadata, BODY_NONE,
     "Where an MCP client gets an access token, as RFC 9728 describes"},
    {0},
};
