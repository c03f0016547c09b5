#include "guest-desktop/agent/proxy_port.h"

#include "common/pump.h"
#include "guest-desktop/agent/account.h"
#include "guest-desktop/agent/listener.h"

/* More than the host allows, so that a program sees the host's refusal. */
#define CONNECTIONS_MAX 512

struct proxy_port {
    struct listener listener;
    const struct link_endpoint *endpoint;
};

static bool on_connection(void *owner, int fd)
{
    static const struct stream_ops UNTIL_PUMPED = {0};
    struct proxy_port *port = owner;
    struct link *link = port->endpoint->link;
    if (!link)
        return false;
    bool from_browser = listener_is_browser(&port->listener, fd);
    json_t *head =
        json_pack("{s:s, s:s}", "op", "proxy", "from", from_browser ? "browser" : "shell");
    pump_start(link_loop(link), stream_open(link, head, &UNTIL_PUMPED, NULL), fd, listener_release,
               &port->listener);
    return true;
}

struct proxy_port *proxy_port_new(uv_loop_t *loop, const struct link_endpoint *endpoint,
                                  struct error *err)
{
    AUTO_FREE struct proxy_port *port = NEW(struct proxy_port);
    *port = (struct proxy_port){{GUEST_PROXY_PORT, CONNECTIONS_MAX, on_connection, port}, endpoint};
    return listener_start(&port->listener, loop, err) ? STEAL(port) : NULL;
}
