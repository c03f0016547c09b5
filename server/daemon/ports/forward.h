/* One TCP connection to a port, over a WebSocket of the API. Binary messages carry the bytes, and
 * the text messages below say how it ends. */
#pragma once

#include "server/daemon/sessions/sessions.h"

/* From either side: it will send no more. */
#define FORWARD_END "end"
/* From the server: both have ended. The client closes the socket, since a close by the server has a
 * deadline, which would cost a slow reader the last bytes. */
#define FORWARD_DONE "done"

void forward_accept(struct session *session, struct request *request, const char *port_id);
