#include "server/daemon/http/origin.h"

#include "server/daemon/http/request.h"

#include <arpa/inet.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:[]"

/* The host and port of a URL or an origin. */
static char *authority_of(const char *url)
{
    const char *start = url ? strstr(url, "://") : NULL;
    return start ? xstrndup(start + 3, strcspn(start + 3, "/")) : xstrdup("");
}

static char *name_of(const char *authority)
{
    if (*authority == '[')
        return xstrndup(authority + 1, strcspn(authority + 1, "]"));
    return xstrndup(authority, strcspn(authority, ":"));
}

static bool host_is_ours(const struct http_config *config, const char *host)
{
    AUTO_FREE char *name = name_of(host);
    AUTO_FREE char *public_authority = authority_of(config->public_url);
    AUTO_FREE char *public_name = name_of(public_authority);
    struct in6_addr address;
    if (!*name || host[strspn(host, HOST_CHARACTERS)])
        return false;
    if (inet_pton(AF_INET, name, &address) || inet_pton(AF_INET6, name, &address) ||
        strcasecmp(name, "localhost") == 0 || strcasecmp(name, public_name) == 0)
        return true;
    size_t index;
    json_t *allowed;
    json_array_foreach(config->allowed_hosts, index, allowed)
        if (strcasecmp(name, json_string_value(allowed)) == 0)
            return true;
    return false;
}

static bool origin_is_ours(const struct http_config *config, const char *origin, const char *host)
{
    AUTO_FREE char *authority = authority_of(origin);
    AUTO_FREE char *public_authority = authority_of(config->public_url);
    return *authority &&
           (strcasecmp(authority, host) == 0 || strcasecmp(authority, public_authority) == 0);
}

bool origin_check(struct request *request, struct error *err)
{
    const struct http_config *config = &request->http->config;
    AUTO_FREE char *host = request_header(request, WSI_TOKEN_HOST);
    AUTO_FREE char *origin = request_header(request, WSI_TOKEN_ORIGIN);
    if (!host || !host_is_ours(config, host))
        return error_set(err, ERROR_FORBIDDEN,
                         "the Host \"%.100s\" is not this server's; name it with --public-url or "
                         "--allow-host",
                         host ? host : "");
    const struct route_dialect *dialect = request->route ? request->route->dialect : NULL;
    if (dialect && dialect->any_origin)
        respond_header(request, "Access-Control-Allow-Origin", "*");
    else if (origin && !origin_is_ours(config, origin, host))
        return error_set(err, ERROR_FORBIDDEN,
                         "pages of the Origin \"%.100s\" may not use this API", origin);
    request->base_url = config->public_url
                            ? xstrdup(config->public_url)
                            : xasprintf("%s://%s", config->tls_cert ? "https" : "http", host);
    return true;
}
