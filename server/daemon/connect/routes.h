/* /v1/connect, the one address at which a CDP client gets a session of its own. */
#pragma once

#include "server/daemon/sessions/sessions.h"

extern const struct route connect_routes[]; /* their owner is `struct sessions` */

/* Completes a request's upgrade, so that its handler can run later, or it can be refused later. */
void connect_accept(struct sessions *sessions, struct request *request);
