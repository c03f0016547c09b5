/* One TCP connection to a port, over a WebSocket of the API. Binary messages carry the bytes, and a
 * text message from either side says that it will send no more. */
#pragma once

#include "server/daemon/sessions/sessions.h"

void forward_accept(struct session *session, struct request *request, const char *port_id);
