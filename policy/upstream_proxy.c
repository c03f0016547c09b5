#include "policy/upstream_proxy.h"

#include "common/percent.h"
#include "common/text.h"

#include <strings.h>

#define PORT_SOCKS 1080

/* Names are always passed on, which is what curl and others spell "socks5h". */
static const struct scheme {
    const char *prefix;
    enum upstream_protocol protocol;
    uint16_t port;
} SCHEMES[] = {
    {"http://", UPSTREAM_HTTP, PORT_HTTP},
    {"socks5://", UPSTREAM_SOCKS5, PORT_SOCKS},
    {"socks5h://", UPSTREAM_SOCKS5, PORT_SOCKS},
};

static bool read_credentials(struct upstream_proxy *proxy, const char *text, size_t length,
                             struct error *err)
{
    AUTO_BUFFER struct buffer user = {0}, password = {0};
    size_t user_length = MIN(strcspn(text, ":"), length);
    percent_decode(&user, text, user_length);
    if (user_length < length)
        percent_decode(&password, text + user_length + 1, length - user_length - 1);
    return upstream_proxy_sign_in(proxy, buffer_text(&user), buffer_text(&password), err);
}

bool upstream_proxy_parse(struct upstream_proxy *proxy, const char *url, struct error *err)
{
    *proxy = (struct upstream_proxy){0};
    for (const struct scheme *scheme = SCHEMES; scheme < SCHEMES + ARRAY_SIZE(SCHEMES); scheme++) {
        if (strncasecmp(url, scheme->prefix, strlen(scheme->prefix)) != 0)
            continue;
        const char *start = url + strlen(scheme->prefix), *at = strrchr(start, '@');
        const char *host = at ? at + 1 : start;
        proxy->protocol = scheme->protocol;
        return (!at || read_credentials(proxy, start, (size_t)(at - start), err)) &&
               endpoint_parse(host, strcspn(host, "/"), HOST_FROM_PERSON, scheme->port,
                              &proxy->endpoint, err);
    }
    return error_set(err, ERROR_BAD_REQUEST, "write it as http://HOST:PORT or socks5://HOST:PORT");
}

bool upstream_proxy_sign_in(struct upstream_proxy *proxy, const char *user, const char *password,
                            struct error *err)
{
    if (proxy->protocol == UPSTREAM_HTTP && strchr(user, ':'))
        return error_set(err, ERROR_BAD_REQUEST, "an HTTP proxy's user name cannot hold a colon");
    if (proxy->protocol == UPSTREAM_SOCKS5 &&
        MAX(strlen(user), strlen(password)) > SOCKS5_CREDENTIAL_MAX)
        return error_set(err, ERROR_BAD_REQUEST,
                         "SOCKS5 takes a user name and a password of up to %d bytes each",
                         SOCKS5_CREDENTIAL_MAX);
    text_replace(&proxy->user, user);
    text_replace(&proxy->password, password);
    return true;
}

char *upstream_proxy_url(const struct upstream_proxy *proxy)
{
    return xasprintf("%s://%s", proxy->protocol == UPSTREAM_HTTP ? "http" : "socks5",
                     endpoint_format(&proxy->endpoint, 0).text);
}

bool upstream_proxy_equal(const struct upstream_proxy *a, const struct upstream_proxy *b)
{
    return a->protocol == b->protocol && endpoint_equal(&a->endpoint, &b->endpoint) &&
           (a->user ? text_equal(a->user, b->user) && text_equal(a->password, b->password)
                    : !b->user);
}

void upstream_proxy_free(struct upstream_proxy *proxy)
{
    free(proxy->user);
    free(proxy->password);
}
