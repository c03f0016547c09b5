/* The API's description, made from the tables of routes and methods. */
#pragma once

#include "server/daemon/http/http.h"
#include "server/daemon/http/route.h"

json_t *openapi_document(const struct http *http);

extern const struct route openapi_routes[]; /* their owner is the `struct http` */
