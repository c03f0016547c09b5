/* The state of a node, which the files of this folder share. */
#pragma once

#include "common/timer.h"
#include "server/daemon/fleet/envelope.h"
#include "server/daemon/fleet/fleet.h"
#include "server/daemon/store/records.h"

struct fleet {
    struct fleet_parts parts;
    const char *name;
    const json_t *settings;
    char instance_id[17]; /* random for each process; `life` in messages and records */
    struct envelope_key key;
    bool closed;

    struct http_client *http;
    struct replica *replica;
    struct members *members;
    struct callers *callers;
    struct timer claim_sweep;
    struct fleet_events *events;
    size_t lists; /* being gathered */
    bool sweeping_records, sweeping_older;
};

/* Stores a record on every node, as `struct records` asks. `done` comes, perhaps at once, when each
 * has it. Those that did not say so are added to `answer` as `missing_nodes`. */
void fleet_share(void *fleet, json_t *record, json_t *answer, records_done *done, void *owner);
