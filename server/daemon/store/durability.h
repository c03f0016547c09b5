/* Takes the database's writes to the disk without making the loop wait. The loop's connection only
 * appends to the write-ahead log; a thread syncs that log, and moves it into the database's file.
 */
#pragma once

#include "server/daemon/store/integrity.h"

#include <uv.h>

/* Takes over the syncing, the checkpoints and the busy handler of the connection in `integrity`. */
struct durability *durability_new(uv_loop_t *loop, struct integrity *integrity, struct error *err);
/* Once the loop is idle. Accepts NULL. */
void durability_free(struct durability *durability);

/* Whether the writes that follow ask for a sync. */
void durability_set_wanted(struct durability *durability, bool wanted);
/* Empties the log, now or once nothing else reads it. */
void durability_flush(struct durability *durability);
/* Starts what has had to wait. Call it now and then. */
void durability_review(struct durability *durability);
/* As database_await(). */
bool durability_await(struct durability *durability,
                      void (*on_synced)(void *owner, const struct error *err), void *owner);
