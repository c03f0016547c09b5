#include "server/daemon/ports/rewrite.h"

#include "common/text.h"
#include "server/daemon/store/tokens.h"

#define COOKIE_LIFE_S (30 * 86400)

/* A name that ends in a dash stands for all that begin with it. */
static const char *const NOT_FOR_GUESTS[] = {
    "Host", "Forwarded", "X-Forwarded-", "X-Original-", "X-Real-IP", VISIT_TRAFFIC_HEADER, NULL,
};
/* These act on other hosts, on later connections to this one, or on the key's path. */
static const char *const NOT_FOR_CLIENTS[] = {
    "Alt-Svc",     "Clear-Site-Data",
    "NEL",         "Origin-Agent-Cluster",
    "Report-To",   "Service-Worker-Allowed",
    "Set-Cookie2", "Strict-Transport-Security",
    "X-Accel-",    NULL,
};

static bool is_named(const char *name, const char *wanted)
{
    return strncasecmp(name, wanted, strlen(wanted) + !text_ends_with(wanted, "-")) == 0;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && !is_named(name, *names))
        names++;
    return *names;
}

/* What follows `origin` in a URL that is on it, or NULL. */
static const char *after_origin(const char *url, const char *origin)
{
    const char *rest = text_after(url, origin);
    return rest && strchr("/?#", *rest) ? rest : NULL;
}

/* The loopback address has the cookies of every program on the machine, the console included. */
static bool passes_cookies(const struct visit *visit)
{
    return visit->on_own_host ||
           !(head_get(&visit->head, "Sec-Fetch-Site") || head_get(&visit->head, "Origin"));
}

/* What the client puts before each path. The caller frees it. */
static char *path_prefix(const struct visit *visit)
{
    AUTO_FREE char *key = port_key_text(&visit->key);
    return visit->key_in_path ? xasprintf(VISIT_KEY_PATH "%s", key) : xstrdup("");
}

/* Requests */

static bool holds_secret(const struct visit *visit, const char *value)
{
    const char *last_word = strrchr(value, ' ');
    return (!visit->to_sandbox && strstr(value, visit->key.signature)) ||
           text_after(last_word ? last_word + 1 : value, TOKENS_SECRET_PREFIX);
}

static void add_cookies(const struct visit *visit, const char *value, struct head *out)
{
    AUTO_BUFFER struct buffer kept = {0};
    AUTO_FREE char *pairs = xstrdup(value);
    for (char *rest = pairs, *pair; (pair = strsep(&rest, ";"));) {
        pair = text_trim(pair, " \t");
        if (*pair && !visit_cookie_key(pair) && !holds_secret(visit, pair))
            buffer_printf(&kept, "%s%s", kept.length ? "; " : "", pair);
    }
    if (kept.length && passes_cookies(visit))
        head_add(out, "Cookie", "%s", buffer_text(&kept));
}

void rewrite_request(const struct visit *visit, struct head *out)
{
    const struct head *head = &visit->head;
    const char *host = head_get(head, "Host");
    /* A WebSocket client that is no browser may name the URL's own origin. */
    AUTO_FREE char *url_origin =
        xasprintf("%.*s://%s", (int)strcspn(visit->origin, ":"), visit->origin, host);
    const char *real = strrchr(visit->origin, '/') + 1;
    /* Whoever has a sandbox's host name can try every port, so a server that trusts only a local
     * visitor, as debuggers do, must not take them for one. */
    AUTO_FREE char *local = xasprintf("localhost:%u", visit->key.port);
    const char *disguise = visit->to_sandbox ? visit->masked_host : local;
    head_add(out, "Host", "%s", disguise ?: real);
    head_add(out, "X-Original-Host", "%s", real);
    for (size_t i = 0; i < head->count; i++) {
        const struct header *header = &head->headers[i];
        const char *name = header->name, *value = header->value;
        const char *path = after_origin(value, visit->origin) ?: after_origin(value, url_origin);
        if (is_named(name, "Cookie"))
            add_cookies(visit, value, out);
        else if (head_is_hop(name) || is_among(name, NOT_FOR_GUESTS) || holds_secret(visit, value))
            continue;
        else if (disguise && path && (is_named(name, "Origin") || is_named(name, "Referer")))
            head_add(out, name, "http://%s%s", disguise, path);
        else
            head_add(out, name, "%s", value);
    }
}

/* Replies */

static void add_set_cookie(const struct visit *visit, const char *value, struct head *out)
{
    AUTO_FREE char *parts = xstrdup(value), *prefix = path_prefix(visit);
    char *rest = parts;
    const char *pair = text_trim(strsep(&rest, ";"), " \t");
    if (!passes_cookies(visit) || strcasestr(pair, VISIT_COOKIE))
        return;
    AUTO_BUFFER struct buffer cookie = {0};
    buffer_append_text(&cookie, pair);
    for (char *setting; (setting = strsep(&rest, ";"));) {
        const char *name = text_trim(strsep(&setting, "="), " \t");
        const char *text = setting ? text_trim(setting, " \t") : "";
        if (is_named(name, "Path") && *text == '/')
            buffer_printf(&cookie, "; Path=%s%s", prefix, text);
        else if (*name && !is_named(name, "Domain"))
            buffer_printf(&cookie, "; %s%s%s", name, setting ? "=" : "", text);
    }
    head_add(out, "Set-Cookie", "%s", buffer_text(&cookie));
}

static void add_location(const struct visit *visit, const char *url, struct head *out)
{
    static const char *const LOCAL_NAMES[] = {"localhost", "127.0.0.1", "[::1]", "0.0.0.0"};
    const char *path = url[0] == '/' && url[1] != '/' ? url : NULL;
    for (size_t i = 0; !path && i < ARRAY_SIZE(LOCAL_NAMES); i++) {
        AUTO_FREE char *origin = xasprintf("http://%s:%u", LOCAL_NAMES[i], visit->key.port);
        path = after_origin(url, origin);
    }
    AUTO_FREE char *prefix = path_prefix(visit);
    if (path)
        head_add(out, "Location", "%s/%s", prefix, path + strspn(path, "/"));
    else
        head_add(out, "Location", "%s", url);
}

void rewrite_reply(const struct visit *visit, const struct head *reply, struct head *out)
{
    for (size_t i = 0; i < reply->count; i++) {
        const struct header *header = &reply->headers[i];
        if (is_named(header->name, "Set-Cookie"))
            add_set_cookie(visit, header->value, out);
        else if (is_named(header->name, "Location"))
            add_location(visit, header->value, out);
        else if (!head_is_hop(header->name) && !is_among(header->name, NOT_FOR_CLIENTS) &&
                 (visit->key_in_path || visit->to_sandbox ||
                  !is_named(header->name, "Cross-Origin-Resource-Policy")))
            head_add(out, header->name, "%s", header->value);
    }
    if (visit->to_sandbox) {
        /* No cookie lets a visitor in, so a page that frames it or calls it has the name already.
         */
        if (!head_get(reply, "Referrer-Policy"))
            head_add(out, "Referrer-Policy", "same-origin");
        head_add(out, "Origin-Agent-Cluster", "?1");
    } else if (visit->key_in_path) {
        /* Nothing of the guest's runs at an address that holds the key, or passes that on. */
        head_add(out, "Content-Security-Policy", "sandbox");
        head_add(out, "Referrer-Policy", "no-referrer");
    } else {
        /* Over plain HTTP a browser does not say which page asks, so it has to refuse them. */
        head_add(out, "Content-Security-Policy", "frame-ancestors 'self'");
        head_add(out, "Cross-Origin-Resource-Policy", "same-origin");
        head_add(out, "Origin-Agent-Cluster", "?1");
    }
}

void rewrite_redirect(const struct visit *visit, struct head *out)
{
    AUTO_FREE char *key = port_key_text(&visit->key), *prefix = path_prefix(visit);
    bool secure = text_after(visit->origin, "https:");
    head_add(out, "Location", "%s%s%s", visit->origin, visit->on_own_host ? "" : prefix,
             visit->target);
    if (visit->on_own_host)
        head_add(out, "Set-Cookie",
                 "%s" VISIT_COOKIE "=%s; Path=/; Max-Age=%d; HttpOnly; SameSite=Lax%s",
                 secure ? "__Host-" : "", key, COOKIE_LIFE_S, secure ? "; Secure" : "");
}
