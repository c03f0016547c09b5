/* CDP's json/version and json/list. The worker gives the facts, and the URLs are added here,
 * because they carry the caller's token if the request's URL did. */
#pragma once

#include "server/daemon/http/route.h"

void discovery_version(void *owner, struct request *request);
void discovery_list(void *owner, struct request *request);
