/* `deskbox session forward`: a port on this machine's loopback address that stands for one in a
 * guest. Each connection gets a WebSocket to the server. */
#pragma once

#include "server/protocol/fields.h"

extern const struct field FORWARDER_OPTIONS[];

/* Takes ID and [LOCAL:]PORT, runs until it is interrupted, and returns the exit status. */
int forwarder_run(json_t *options, char **arguments, bool as_json);
