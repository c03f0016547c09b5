/* The `connect` op: joins a stream to a port on the guest's loopback address. */
#pragma once

#include "guest-desktop/agent/freezer.h"
#include "guest-desktop/agent/port_programs.h"

void connector_start(uv_loop_t *loop, const struct freezer *freezer, struct port_programs *programs,
                     struct stream *stream, const json_t *head);
