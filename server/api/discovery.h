/* CDP's json/version and json/list. The worker gives the facts, and the URLs are added here,
 * because they carry the caller's token if the request's URL did. */
#pragma once

#include "server/api/route.h"

void discovery_version(struct server *server, struct request *request);
void discovery_list(struct server *server, struct request *request);
