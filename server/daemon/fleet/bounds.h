/* A fleet's limits and periods. docs/deploy.md lists them. */
#pragma once

#include "common/limits.h"

#define FLEET_NODES 200
#define FLEET_RECORDS 10000              /* tokens, policies, secrets and nodes together */
#define FLEET_VARIABLE_BYTES (63 * KIB)  /* Nomad takes 64 KiB, with the item's name */
#define FLEET_CUTOFF_DEFAULT_S 60        /* without word from Nomad, a node refuses after this */
#define FLEET_CLAIM_S 600                /* how long an Idempotency-Key stays with its node */
#define FLEET_CLOCK_SKEW_MS 30000        /* a call is good for this long, either way */
#define FLEET_NONCES 200000              /* calls remembered, so that none is taken twice */
#define FLEET_HEARTBEAT_MS 2000          /* between health checks of each node */
#define FLEET_CALL_MS 5000               /* for a node or Nomad to answer */
#define FLEET_CREATE_MS (15 * 60 * 1000) /* for a node to answer a request that was passed on */
#define FLEET_ANSWER_BYTES (16 * MIB)
#define FLEET_CALLS 4096            /* in flight from one node */
#define FLEET_LISTS 64              /* being gathered by one node */
#define FLEET_EVENT_BYTES (8 * MIB) /* of recent events, kept for other nodes to fetch */
