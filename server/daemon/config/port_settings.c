#include "server/daemon/config/port_settings.h"

#include "common/text.h"
#include "server/daemon/config/config.h"

#include <libpsl.h>

/* Leaves room for the longest label before it. */
#define DOMAIN_MAX (HOST_NAME_LENGTH_MAX - 64)

bool port_settings_are_local(const struct port_settings *settings)
{
    return text_equal(settings->domain.host.name, PORTS_LOCAL_DOMAIN);
}

static bool is_on_loopback(const char *base_url)
{
    struct url url;
    struct error err;
    const struct host *host = &url.endpoint.host;
    return url_parse(base_url, HOST_FROM_PERSON, &url, &err) &&
           (host->address.family
                ? text_after(host->name, "127.") || text_equal(host->name, "::1")
                : text_equal(host->name, "localhost") || text_ends_with(host->name, ".localhost"));
}

bool port_settings_reach(const struct port_settings *settings, const char *base_url)
{
    return !port_settings_are_local(settings) || is_on_loopback(base_url);
}

const char *port_settings_sandbox_domain(const struct port_settings *settings)
{
    return port_settings_are_local(settings) ? PORTS_LOCAL_SANDBOX_DOMAIN
                                             : settings->domain.host.name;
}

/* Pages of one site can set each other's cookies, and a browser may run them in one process. */
static bool check_other_site(const char *domain, const char *console, struct error *err)
{
    AUTO_FREE char *sample = xasprintf("port.%s", domain);
    AUTO_FREE char *name = xstrdup(console);
    text_make_lower(name);
    const char *site = psl_registrable_domain(psl_builtin(), sample);
    return !text_equal(site, psl_registrable_domain(psl_builtin(), text_trim(name, "."))) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "%s and the console's %s are both of the site %s, so a guest's page could set "
                     "the console's cookies; use a domain that is registered separately",
                     domain, name, site);
}

static bool read_url(struct config *config, const char *text, struct error *err)
{
    struct url url, console;
    struct error unparsed;
    if (!url_parse(text, HOST_FROM_PERSON, &url, err))
        return false;
    const char *domain = url.endpoint.host.name;
    if (url.endpoint.host.address.family || strlen(domain) > DOMAIN_MAX ||
        (*url.rest && !text_equal(url.rest, "/")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "it takes a domain and no path, such as https://ports.example");
    config->ports.domain = url.endpoint;
    config->ports.secure = url.secure;
    if (config->public_url &&
        url_parse(config->public_url, HOST_FROM_PERSON, &console, &unparsed) &&
        !check_other_site(domain, console.endpoint.host.name, err))
        return false;
    for (size_t i = 0; i < json_array_size(config->allowed_hosts); i++)
        if (!check_other_site(domain, json_string_value(json_array_get(config->allowed_hosts, i)),
                              err))
            return false;
    return true;
}

static bool read_listen(struct config *config, const char *text, struct error *err)
{
    struct port_settings *settings = &config->ports;
    struct host *host = &settings->listen.host;
    const char *usual = port_settings_are_local(settings) ? "127.0.0.1" : config->listen_host;
    settings->listen_given = text;
    if (text ? !endpoint_parse(text, strlen(text), HOST_FROM_PERSON, 0, &settings->listen, err)
             : !host_parse(usual, strlen(usual), HOST_FROM_PERSON, host, err))
        return false;
    if (text_equal(host->name, "localhost"))
        return host_parse("127.0.0.1", strlen("127.0.0.1"), HOST_FROM_PERSON, host, err);
    return host->address.family ||
           error_set(err, ERROR_BAD_REQUEST,
                     "it takes an address and a port, such as 0.0.0.0:8700");
}

bool port_settings_read(struct config *config, const json_t *options, struct error *err)
{
    struct port_settings *settings = &config->ports;
    *settings = (struct port_settings){
        .domain.host.name = PORTS_LOCAL_DOMAIN,
        .tls_cert = json_get_string(options, "ports_tls_cert", NULL),
        .tls_key = json_get_string(options, "ports_tls_key", NULL),
    };
    const char *url = json_get_string(options, "ports_url", NULL);
    if (url && !read_url(config, url, err))
        return error_prefix(err, "--ports-url");
    if (!read_listen(config, json_get_string(options, "ports_listen", NULL), err))
        return error_prefix(err, "--ports-listen");
    if (!settings->tls_cert != !settings->tls_key)
        return error_set(err, ERROR_BAD_REQUEST,
                         "--ports-tls-cert and --ports-tls-key go together");
    return !settings->tls_cert || settings->secure ||
           error_set(err, ERROR_BAD_REQUEST, "--ports-tls-cert needs an https:// --ports-url");
}
