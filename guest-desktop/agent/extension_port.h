/* The port for the CDP WebSocket that an extension opens. Each connection of the browser's becomes
 * a stream to the host, which decides whether to serve it. */
#pragma once

#include "guest-desktop/agent/link_endpoint.h"
#include "guest-desktop/agent/listener.h"

struct extension_port {
    struct listener listener;
    const struct link_endpoint *endpoint;
};

bool extension_port_start(struct extension_port *port, uv_loop_t *loop,
                          const struct link_endpoint *endpoint, struct error *err);
