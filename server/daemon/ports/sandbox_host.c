#include "server/daemon/ports/sandbox_host.h"

#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/ports/visit.h"

/* With more, PORT-SANDBOX would be longer than the 63 bytes of a label in DNS. */
#define NODE_NAME_MAX 20
#define MASK_MAX 255

bool sandbox_host_is_usable(const struct sessions *sessions, const char *base_url,
                            struct error *err)
{
    const char *node = sessions->config->node;
    if (node && strlen(node) > NODE_NAME_MAX)
        return error_set(err, ERROR_UNSUPPORTED,
                         "a sandbox's host name has room for a --node of %d characters at most",
                         NODE_NAME_MAX);
    return port_settings_reach(sessions->port_settings, base_url) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "a sandbox's host name would work on the server's own machine alone; start "
                     "the server with --ports-url");
}

char *sandbox_host_domain(const struct sessions *sessions, const char *base_url)
{
    const struct port_settings *settings = sessions->port_settings;
    if (!sandbox_host_is_usable(sessions, base_url, &(struct error){0}))
        return xstrdup(port_settings_reach(settings, base_url)
                           ? "deskbox-needs-a-shorter-node-name.invalid"
                           : "deskbox-needs-ports-url.invalid");
    return visit_authority(settings, port_settings_sandbox_domain(settings));
}

bool sandbox_host_check(const json_t *network, struct error *err)
{
    const json_t *public = json_object_get(network, "allowPublicTraffic");
    const json_t *mask = json_object_get(network, "maskRequestHost");
    if (public && !json_is_null(public) && !json_is_boolean(public))
        return error_set(err, ERROR_BAD_REQUEST, "allowPublicTraffic must be true or false");
    if (!mask || json_is_null(mask))
        return true;
    AUTO_FREE char *host = visit_masked_host(json_string_value(mask), UINT16_MAX);
    return (host && json_string_length(mask) <= MASK_MAX) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "maskRequestHost must be a host of up to %d bytes, such as localhost:${PORT}",
                     MASK_MAX);
}

json_t *sandbox_host_enable(struct session *session, const struct token *token,
                            const char *base_url)
{
    static const struct stream_ops NO_CALLBACKS = {0};
    if (session->phase == SESSION_RUNNING)
        session_open_stream(session, token, NULL, json_pack("{ss}", "op", "host_enable"),
                            &NO_CALLBACKS, NULL);
    AUTO_FREE char *domain = sandbox_host_domain(session->sessions, base_url);
    return json_pack("{ss}", "domain", domain);
}
