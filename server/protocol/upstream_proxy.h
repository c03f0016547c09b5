/* The value of --upstream-proxy, which the daemon checks and a worker uses. */
#pragma once

#include "policy/host.h"

/* `header` gets the line that signs in at the proxy, or "". The caller frees it, also on failure.
 */
bool upstream_proxy_parse(const char *url, struct endpoint *proxy, char **header,
                          struct error *err);
