/* What passes through a port: one HTTP request with its reply, or one TCP connection. Each passes
 * the gate and is recorded. The guest's reply is parsed here, and the daemon gets its head in a
 * plain form and its body without framing. docs/ports.md has that stream. */
#pragma once

#include "server/worker/ports.h"

struct port_connections *port_connections_new(struct worker *worker);

/* `request` is {method, path, websocket, repeatable}, or NULL for TCP. */
void port_connection_accept(struct port_connections *connections, struct port *port,
                            struct stream *stream, const json_t *request);
/* Those of one port, or with NULL of all. */
void port_connections_close(struct port_connections *connections, const struct port *port,
                            const struct error *why);
/* Closes those that the gate would no longer let through. */
void port_connections_check(struct port_connections *connections);
