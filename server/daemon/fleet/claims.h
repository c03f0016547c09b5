/* Gives a name to one node: an Idempotency-Key for a while, a profile or a volume for good. A claim
 * is one of Nomad's variables, {node, life}, and the first node to write it has it.
 *
 * Its node rewrites the claim at each use. A refused request that made the claim can therefore
 * release it with a compare-and-set, which fails if it has been used since. */
#pragma once

#include "server/daemon/fleet/internal.h"

enum claim_kind {
    CLAIM_KEY,
    CLAIM_PROFILE,
    CLAIM_PROFILE_AT_ONCE, /* and never released */
    CLAIM_PROFILE_IF_ANY,  /* only looks */
    CLAIM_VOLUME,
    CLAIM_VOLUME_IF_ANY,
};

/* `node` is NULL for this one. If the claim cannot be decided, the request is answered instead. */
typedef void claim_decided(struct fleet *fleet, struct request *request, const char *node);

/* Starts the timer `fleet->claim_sweep`, which deletes expired claims on keys. */
void claims_start_sweeping(struct fleet *fleet);

/* `name` is private to `scope`. */
void claims_acquire(struct fleet *fleet, struct request *request, enum claim_kind kind,
                    const char *scope, const char *name, claim_decided *decided);
