/* Gives a name to one node: an Idempotency-Key for a while, a profile for good. A claim is one of
 * Nomad's variables, {node, life}, and the first node to write it has it.
 *
 * Each use by its node writes it anew. So the use that made a claim can give it back, if the
 * request was refused, exactly when no other use has come since. */
#pragma once

#include "server/daemon/fleet/internal.h"

enum claim_kind {
    CLAIM_KEY,
    CLAIM_PROFILE,
    CLAIM_PROFILE_AT_ONCE, /* and never given back */
    CLAIM_PROFILE_IF_ANY,  /* only looks */
};

/* `node` is NULL for this one. If the claim cannot be settled, the request is answered instead. */
typedef void claim_decided(struct fleet *fleet, struct request *request, const char *node);

struct claims *claims_new(struct fleet *fleet);
/* Then free() it. */
void claims_close(struct claims *claims);

/* `name` is private to `scope`. */
void claims_acquire(struct fleet *fleet, struct request *request, enum claim_kind kind,
                    const char *scope, const char *name, claim_decided *decided);
