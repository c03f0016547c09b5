/* Hosts, ports and URLs. Each host has exactly one spelling here, so the rules, the resolver and
 * the certificate check all see the same name. */
#pragma once

#include "common/error.h"
#include "policy/address.h"

#define HOST_NAME_LENGTH_MAX 253
#define PORT_HTTP 80
#define PORT_HTTPS 443

struct host {
    char name[HOST_NAME_LENGTH_MAX + 1]; /* lower-case ASCII, with no final dot or brackets */
    struct address address;              /* if that is what the name spells */
};

struct endpoint {
    struct host host;
    uint16_t port;
};

struct endpoint_text {
    char text[HOST_NAME_LENGTH_MAX + sizeof "[]:65535"];
};

struct url {
    bool secure;
    struct endpoint endpoint;
    const char *rest; /* in the parsed text: empty, or from the first '/', '?' or '#' */
};

enum host_source {
    HOST_FROM_WIRE,   /* ASCII only, and IPv6 in brackets */
    HOST_FROM_PERSON, /* also Unicode and bare IPv6 */
};

bool host_parse(const char *text, size_t length, enum host_source source, struct host *host,
                struct error *err);

/* "HOST:PORT". The port may be left out unless `usual_port` is 0. */
bool endpoint_parse(const char *text, size_t length, enum host_source source, uint16_t usual_port,
                    struct endpoint *endpoint, struct error *err);
/* Leaves out the port if it is `usual_port`. */
struct endpoint_text endpoint_format(const struct endpoint *endpoint, uint16_t usual_port);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

/* An http or https URL with no user name. */
bool url_parse(const char *text, enum host_source source, struct url *url, struct error *err);

static inline bool port_is_web(uint16_t port)
{
    return port == PORT_HTTP || port == PORT_HTTPS;
}

static inline uint16_t url_usual_port(bool secure)
{
    return secure ? PORT_HTTPS : PORT_HTTP;
}
