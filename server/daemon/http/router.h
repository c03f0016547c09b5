/* Takes a request from its headers to its handler: Host and Origin, the route, the token and its
 * role, then the body. What no route lists is refused. */
#pragma once

#include "server/daemon/http/route.h"

void router_on_headers(struct request *request);
/* Routes a request anew, once another node's call has replaced its path, secret and body. */
void router_run_again(struct request *request, const char *verb);
