/* A node's copy of the shared records. Nomad holds the truth, one variable for each record, so
 * writers of different records never meet. The ledger waits on Nomad for a change, fetches what is
 * new and has it stored; a node that was away catches up in the same way. */
#pragma once

#include "server/fleet/node.h"

struct ledger *ledger_new(struct fleet *fleet);
void ledger_close(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

/* False before the first word from Nomad, and once the last is older than the cutoff. */
bool ledger_is_current(const struct ledger *ledger, struct error *err);
/* Is there room for this variable? */
bool ledger_has_room(const struct ledger *ledger, const char *variable);
/* `done` comes, never at once, when what Nomad had at `index` is stored here; or after a few
 * seconds, with false. */
void ledger_await(struct ledger *ledger, uint64_t index, void (*done)(void *owner, bool reached),
                  void *owner);
