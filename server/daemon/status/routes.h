/* What the server says of itself: its health, its readiness, its limits and its metrics. */
#pragma once

#include "server/daemon/http/route.h"

struct status {
    struct sessions *sessions;
    struct fleet *fleet; /* NULL on a single server */
    struct metrics *metrics;
    struct webhook *webhook; /* may be NULL */
};

extern const struct route status_routes[];
