/* The routes of named policies and of secrets. Their owner is a `struct records`. */
#pragma once

#include "server/daemon/http/route.h"

extern const struct route policy_routes[];
