/* The explicit proxy: each connection to 127.0.0.1:3128 becomes a `proxy` stream to the host,
 * tagged with who made it. It lasts as long as the agent. */
#pragma once

#include "guest-desktop/agent/link_endpoint.h"

struct proxy_port;

struct proxy_port *proxy_port_new(uv_loop_t *loop, const struct link_endpoint *endpoint,
                                  struct error *err);
