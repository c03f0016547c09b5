/* Exports a set of replays as one tar file that verifies offline: their signed files, the public
 * keys and a signed manifest. It holds one replay at a time, on the disk. This blocks. */
#pragma once

#include "server/daemon/replays/export.h"

#define EXPORT_SET_MAX 10000 /* replays */

struct export_set {
    struct export_job job; /* with no format, the set has only the signed files */
    struct index *index;
    const json_t *request;             /* what the manifest says was asked for */
    const char *node;                  /* in a fleet, this one */
    const atomic_uint_least64_t *sent; /* how much of the result is no longer needed */
};

bool export_set_of_search(const struct export_set *set, struct search search, struct error *err);
/* `project` is as for replay_store_find(). */
bool export_set_of_one(const struct export_set *set, const char *project, const char *id,
                       struct error *err);
