/* The /v1/replay* routes; docs/replays.md describes them. */
#pragma once

#include "recorder/store/search.h"
#include "server/daemon/replays/task.h"

/* Far beyond any replay, and safe to add to a time. */
#define AT_MS_MAX (INT64_C(1) << 53)

/* What auditors read. */
extern const struct route replay_routes[];
/* Holds, annotations, erasure, deletion, retention, keys and the index. */
extern const struct route replay_admin_routes[];

void export_route(void *owner, struct request *request);
void export_search_route(void *owner, struct request *request);

/* Reads a search's filters, without its cursor and limit. It borrows from the request. */
bool replay_routes_read_search(const struct replay_task *task, struct search *search,
                               struct error *err);
