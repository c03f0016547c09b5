/* The routes for downloads. A live session's worker answers them, and the server an ended one's. */
#pragma once

#include "server/api/route.h"

extern const struct route download_routes[];
