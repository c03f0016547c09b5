/* A connection to the ports' listener. Each of its requests is judged anew, since a reverse proxy
 * may send many clients' over one, and gets a stream of its own to the session's worker. */
#pragma once

#include "server/daemon/ports/ports.h"

/* Takes over `fd`. */
void client_accept(struct ports *ports, int fd);
/* Closes those that have been idle for too long, and the oldest if there are too many. */
void clients_thin_out(struct ports *ports);
/* Cuts off those whose port was opened by a token that is no longer good. */
void clients_check_tokens(struct ports *ports);
void clients_close(struct ports *ports);
