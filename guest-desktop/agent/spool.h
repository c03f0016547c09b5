/* Watches the folder that Chromium downloads to, and moves each finished file to the host. It lasts
 * as long as the agent. */
#pragma once

#include "guest-desktop/agent/link_endpoint.h"

struct spool;

struct spool *spool_new(uv_loop_t *loop, const struct link_endpoint *endpoint, struct error *err);
/* Call when the endpoint's link comes or goes: files wait while there is none. */
void spool_advance(struct spool *spool);
