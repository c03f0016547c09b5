/* The routes of named images, which every project of a host shares. */
#pragma once

#include "server/api/route.h"

extern const struct route image_routes[];
