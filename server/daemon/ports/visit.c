#include "server/daemon/ports/visit.h"

#include "common/text.h"

#include <ctype.h>

#define LOOPBACK "127.0.0.1"
#define METHOD_MAX 32

void visit_free(struct visit *visit)
{
    head_free(&visit->head);
    free(visit->method);
    free(visit->target);
    free(visit->origin);
    free(visit->masked_host);
    *visit = (struct visit){0};
}

static bool header_is(const struct visit *visit, const char *name, const char *value)
{
    return text_equal(head_get(&visit->head, name), value);
}

static bool read_request(struct visit *visit, struct error *err)
{
    const struct head *head = &visit->head;
    AUTO_FREE char *line = xstrdup(head->line);
    char *version = line;
    const char *method = strsep(&version, " "), *target = strsep(&version, " ");
    visit->is_http11 = text_equal(version, "HTTP/1.1");
    if ((!visit->is_http11 && !text_equal(version, "HTTP/1.0")) || !text_is_token(method) ||
        strlen(method) > METHOD_MAX || text_equal(method, "CONNECT") || *target != '/' ||
        strchr(target, '\t'))
        return error_set(err, ERROR_BAD_REQUEST, "a port takes HTTP/1 requests for a path");
    visit->method = xstrdup(method);
    visit->target = xstrdup(target);
    visit->keep_alive = visit->is_http11 && !head_lists(head, "Connection", "close");
    /* Browsers send the first of these only over HTTPS and to loopback. */
    visit->is_navigation = header_is(visit, "Sec-Fetch-Mode", "navigate") ||
                           head_get(head, "Upgrade-Insecure-Requests");
    if (head_count(head, "Host") != 1)
        return error_set(err, ERROR_BAD_REQUEST, "a request needs one Host header");
    if (!body_expect(&visit->body, head, err))
        return false;
    visit->is_websocket = text_equal(method, "GET") && visit->body.state == BODY_DONE &&
                          head_lists(head, "Connection", "upgrade") &&
                          head_lists(head, "Upgrade", "websocket");
    return visit->is_http11 || !visit->body.chunked ||
           error_set(err, ERROR_BAD_REQUEST, "HTTP/1.0 has no chunks");
}

enum parse_status visit_read(struct visit *visit, struct buffer *input, struct error *err)
{
    enum parse_status status = head_read(&visit->head, input, err);
    return status != PARSE_DONE || read_request(visit, err) ? status : PARSE_ERROR;
}

char *visit_authority(const struct port_settings *settings, const char *host)
{
    return settings->domain.port == url_usual_port(settings->secure)
               ? xstrdup(host)
               : xasprintf("%s:%u", host, settings->domain.port);
}

char *visit_masked_host(const char *mask, uint16_t port)
{
    AUTO_BUFFER struct buffer host = {0};
    while (mask && *mask) {
        const char *rest = text_after(mask, "${PORT}");
        if (rest)
            buffer_printf(&host, "%u", port);
        else if (isalnum((unsigned char)*mask) || strchr("-._:[]", *mask))
            buffer_put_u8(&host, (uint8_t)*mask);
        else
            return NULL;
        mask = rest ?: mask + 1;
    }
    return host.length ? xstrdup(buffer_text(&host)) : NULL;
}

static char *origin_at(const struct port_settings *settings, const char *host)
{
    AUTO_FREE char *authority = visit_authority(settings, host);
    return xasprintf("%s://%s", settings->secure ? "https" : "http", authority);
}

static char *own_host(const struct port_settings *settings, const struct port_key *key)
{
    AUTO_FREE char *name = port_key_name(key);
    return xasprintf("%s.%s", name, settings->domain.host.name);
}

char *visit_origin(const struct port_settings *settings, const struct port_key *key)
{
    AUTO_FREE char *host = own_host(settings, key);
    return origin_at(settings, host);
}

char *visit_url(const struct port_settings *settings, const struct port_key *key)
{
    AUTO_FREE char *origin = port_settings_are_local(settings) ? origin_at(settings, LOOPBACK)
                                                               : visit_origin(settings, key);
    AUTO_FREE char *text = port_key_text(key);
    return xasprintf("%s" VISIT_KEY_PATH "%s/", origin, text);
}

static bool host_is(const struct visit *visit, const char *name)
{
    const char *host = head_get(&visit->head, "Host");
    return strcspn(host, ":") == strlen(name) && strncasecmp(host, name, strlen(name)) == 0;
}

static bool is_on_own_host(const struct visit *visit, const struct port_settings *settings)
{
    AUTO_FREE char *host = own_host(settings, &visit->key);
    return host_is(visit, host);
}

static char *host_name(const struct visit *visit)
{
    const char *host = head_get(&visit->head, "Host");
    char *name = xstrndup(host, strcspn(host, ":"));
    text_make_lower(name);
    return name;
}

char *visit_sandbox(struct visit *visit, const struct port_settings *settings)
{
    AUTO_FREE char *name = host_name(visit);
    char *domain = name, *sandbox = strsep(&domain, ".");
    const char *number = strsep(&sandbox, "-");
    uint64_t port;
    if (!sandbox || !text_equal(domain, port_settings_sandbox_domain(settings)) || *number == '0' ||
        !text_to_unsigned(number, UINT16_MAX, &port))
        return NULL;
    visit->key.port = (uint16_t)port;
    return xstrdup(sandbox);
}

void visit_admit_to_sandbox(struct visit *visit, const struct port_settings *settings,
                            bool over_tls)
{
    AUTO_FREE char *name = host_name(visit), *authority = visit_authority(settings, name);
    visit->origin =
        xasprintf("%s://%s", settings->secure || over_tls ? "https" : "http", authority);
    visit->to_sandbox = visit->on_own_host = true;
}

const char *visit_cookie_key(const char *pair)
{
    return text_after(text_after(pair, "__Host-") ?: pair, VISIT_COOKIE "=");
}

/* Another port's page may have added cookies of the same name, so each is tried. */
static bool find_cookie(struct visit *visit, const struct port_settings *settings,
                        key_judge *is_genuine, const void *owner)
{
    for (size_t i = 0; i < visit->head.count; i++) {
        if (strcasecmp(visit->head.headers[i].name, "Cookie") != 0)
            continue;
        AUTO_FREE char *pairs = xstrdup(visit->head.headers[i].value);
        for (char *rest = pairs, *pair; (pair = strsep(&rest, ";"));) {
            const char *text = visit_cookie_key(text_trim(pair, " \t"));
            if (text && port_key_parse(text, strlen(text), &visit->key) &&
                is_on_own_host(visit, settings) && is_genuine(owner, &visit->key))
                return true;
        }
    }
    return false;
}

static bool take_key_from_path(struct visit *visit)
{
    const char *text = text_after(visit->target, VISIT_KEY_PATH);
    size_t length = strcspn(text, "/?");
    if (!port_key_parse(text, length, &visit->key))
        return false;
    /* The URL ends in a slash, and a path that is added to it may begin with one. */
    char *target = xasprintf("/%s", text + length + strspn(text + length, "/"));
    free(visit->target);
    visit->target = target;
    return true;
}

/* A browser adds the cookie for any page of the same site, which other ports may be. */
static bool check_page(const struct visit *visit, struct error *err)
{
    const char *site = head_get(&visit->head, "Sec-Fetch-Site");
    const char *origin = head_get(&visit->head, "Origin");
    bool follows_link =
        text_equal(visit->method, "GET") && header_is(visit, "Sec-Fetch-Dest", "document");
    bool allowed = site
                       ? text_equal(site, "same-origin") || text_equal(site, "none") || follows_link
                       : !origin || text_equal(origin, visit->origin);
    return allowed || error_set(err, ERROR_FORBIDDEN, "only a port's own pages may use it");
}

/* A service worker may control every path in its script's folder. */
static bool check_service_worker(const struct visit *visit, struct error *err)
{
    const char *file = visit->target + 1;
    return !head_get(&visit->head, "Service-Worker") || file[strcspn(file, "/?")] == '/' ||
           error_set(err, ERROR_FORBIDDEN,
                     "a service worker for all of this host could read the key in the port's URL; "
                     "put it in a folder, or use deskbox session forward");
}

bool visit_admit(struct visit *visit, const struct port_settings *settings, key_judge *is_genuine,
                 const void *owner, struct error *err)
{
    visit->key_in_path = text_after(visit->target, VISIT_KEY_PATH);
    if (visit->key_in_path ? !take_key_from_path(visit) || !is_genuine(owner, &visit->key)
                           : !find_cookie(visit, settings, is_genuine, owner))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "this needs a port's key; use the whole URL that opening the port gave, "
                         "and in a browser open it in a tab of its own");
    visit->origin = visit_origin(settings, &visit->key);
    visit->on_own_host = is_on_own_host(visit, settings);
    if (!visit->on_own_host && !(port_settings_are_local(settings) && host_is(visit, LOOPBACK)))
        return error_set(err, ERROR_FORBIDDEN,
                         "the Host is not this port's; a reverse proxy must pass it on as it is");
    return (visit->key_in_path || check_page(visit, err)) && check_service_worker(visit, err);
}
