/* The /v1/replay* routes; docs/replays.md describes them. */
#pragma once

#include "server/daemon/http/route.h"

/* Far beyond any replay, and safe to add to a time. */
#define AT_MS_MAX (INT64_C(1) << 53)

/* What auditors read. */
extern const struct route replay_routes[];
/* Holds, erasure, deletion, retention, keys and the index. */
extern const struct route replay_admin_routes[];

void export_route(void *owner, struct request *request);
