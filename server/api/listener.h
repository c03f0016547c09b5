/* The listening port: libwebsockets on the server's loop, feeding requests and sockets. */
#pragma once

#include "common/error.h"

struct server;

struct listener *listener_new(struct server *server);
bool listener_open(struct listener *listener, struct error *err);
/* Closes the port and every connection. Run the loop until it is idle, then free the listener. */
void listener_close(struct listener *listener);
void listener_free(struct listener *listener);

int listener_port(const struct listener *listener);
/* Only for one with TLS. */
int64_t listener_certificate_expiry_s(const struct listener *listener);
struct socket_list *listener_sockets(struct listener *listener);
