/* A node's copy of the shared records. Nomad holds the truth, one variable for each record, so
 * writers of different records never conflict. The replica waits on Nomad for a change, fetches
 * what is new and has it stored; a node that was away catches up in the same way. */
#pragma once

#include "server/daemon/fleet/internal.h"

struct replica *replica_new(struct fleet *fleet);
void replica_close(struct replica *replica);
void replica_free(struct replica *replica);

/* False before the first word from Nomad, and once the last is older than the cutoff. */
bool replica_is_current(const struct replica *replica, struct error *err);
/* Is there room for this variable? */
bool replica_has_room(const struct replica *replica, const char *variable);
/* `done` comes, never before this returns, when what Nomad had at `index` is stored here; or after
 * a few seconds, with false. */
void replica_await(struct replica *replica, uint64_t index, void (*done)(void *owner, bool reached),
                   void *owner);
