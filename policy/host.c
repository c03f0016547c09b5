#include "policy/host.h"

#include "common/text.h"

#include <ctype.h>
#include <idn2.h>
#include <stdio.h>

#define LABEL_MAX 63
#define TYPED_HOST_MAX 1024
#define DIGITS "0123456789"

static bool refuse(struct error *err, const char *why)
{
    return error_set(err, ERROR_BAD_REQUEST, "%s", why);
}

static bool take_address(const char *text, struct host *host)
{
    return address_parse(text, &host->address) &&
           text_copy(host->name, sizeof(host->name), address_format(&host->address).text);
}

/* Resolvers read 2130706433, 0x7f.1 and 127.1 as addresses. */
static bool is_number(const char *label)
{
    const char *hex = text_after(label, "0x");
    return hex ? !hex[strspn(hex, DIGITS "abcdef")] : !label[strspn(label, DIGITS)];
}

static bool take_name(char *name, struct host *host, struct error *err)
{
    size_t length = strlen(name);
    if (length > 0 && name[length - 1] == '.')
        name[--length] = '\0';
    text_make_lower(name);
    if (strspn(name, "abcdefghijklmnopqrstuvwxyz" DIGITS "-_.") != length)
        return refuse(err, "a host name holds only letters, digits, '-', '_' and dots");
    if (take_address(name, host))
        return true;

    const char *label = name;
    for (;;) {
        size_t size = strcspn(label, ".");
        if (size == 0 || size > LABEL_MAX)
            return refuse(err, "each part of a host name has 1 to 63 characters");
        if (!label[size])
            break;
        label += size + 1;
    }
    if (is_number(label))
        return refuse(err, "write an IPv4 address as four decimal numbers with no leading zeros");
    return text_copy(host->name, sizeof(host->name), name) ||
           refuse(err, "a host name has 253 characters at most");
}

static bool is_ascii(const char *text)
{
    while (*text && isascii(*text))
        text++;
    return !*text;
}

bool host_parse(const char *text, size_t length, enum host_source source, struct host *host,
                struct error *err)
{
    *host = (struct host){0};
    if (length == 0 || length > TYPED_HOST_MAX || memchr(text, '\0', length))
        return refuse(err, "the host is empty, too long or holds a NUL");
    AUTO_FREE char *name = xstrndup(text, length);

    if (name[0] == '[' && name[length - 1] == ']') {
        name[length - 1] = '\0';
        return (strchr(name, ':') && take_address(name + 1, host)) ||
               refuse(err, "brackets hold an IPv6 address and nothing else");
    }
    if (source == HOST_FROM_PERSON && take_address(name, host))
        return true;
    if (source == HOST_FROM_WIRE || is_ascii(name))
        return take_name(name, host, err);

    AUTO_FREE uint8_t *ascii = NULL;
    int status = idn2_lookup_u8((uint8_t *)name, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
    if (status != IDN2_OK)
        return error_set(err, ERROR_BAD_REQUEST, "not a host name: %s", idn2_strerror(status));
    return take_name((char *)ascii, host, err);
}

bool endpoint_parse(const char *text, size_t length, enum host_source source, uint16_t usual_port,
                    struct endpoint *endpoint, struct error *err)
{
    const char *colon = length && text[length - 1] != ']' ? memrchr(text, ':', length) : NULL;
    size_t host_length = colon ? (size_t)(colon - text) : length;
    uint64_t port = usual_port;
    if (colon) {
        size_t size = length - host_length - 1;
        AUTO_FREE char *digits = xstrndup(colon + 1, size);
        if (strlen(digits) != size || !text_to_unsigned(digits, UINT16_MAX, &port))
            port = 0;
    }
    if (port == 0)
        return refuse(err, "the port must be a number from 1 to 65535");
    endpoint->port = (uint16_t)port;
    return host_parse(text, host_length, source, &endpoint->host, err);
}

struct endpoint_text endpoint_format(const struct endpoint *endpoint, uint16_t usual_port)
{
    struct endpoint_text out;
    bool brackets = endpoint->host.address.family == AF_INET6;
    int length =
        snprintf(out.text, sizeof(out.text), brackets ? "[%s]" : "%s", endpoint->host.name);
    if (endpoint->port != usual_port)
        snprintf(out.text + length, sizeof(out.text) - (size_t)length, ":%u", endpoint->port);
    return out;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && text_equal(a->host.name, b->host.name);
}

bool url_parse(const char *text, enum host_source source, struct url *url, struct error *err)
{
    url->secure = strncasecmp(text, "https://", strlen("https://")) == 0;
    if (!url->secure && strncasecmp(text, "http://", strlen("http://")) != 0)
        return refuse(err, "the URL must start with http:// or https://");
    const char *start = text + strlen(url->secure ? "https://" : "http://");
    size_t length = strcspn(start, "/?#");
    url->rest = start + length;
    if (memchr(start, '@', length))
        return refuse(err, "the URL must not hold a user name or password");
    return endpoint_parse(start, length, source, url_usual_port(url->secure), &url->endpoint, err);
}
