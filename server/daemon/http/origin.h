/* Keeps web pages away from the API. An unknown Host may be a page's own name, pointed at this
 * server; a foreign Origin is another site's script. */
#pragma once

#include "server/daemon/http/route.h"

/* Also sets the request's base URL. */
bool origin_check(struct request *request, struct error *err);
