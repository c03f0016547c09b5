/* The API's description, made from the tables of routes and methods. */
#pragma once

#include "server/daemon/http/route.h"

extern const struct route openapi_routes[]; /* their owner is the `struct http` */
