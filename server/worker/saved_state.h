/* What a worker keeps on disk while its VM is there too, so that another worker can carry on with
 * the session after a reboot. It holds the session's secrets and its replay's key, so it is sealed
 * under the `state_key` of the order. docs/snapshot-format.md has the format. Everything here
 * blocks. */
#pragma once

#include "server/worker/worker.h"

/* Returns once the disk has it, and all else in the worker's folder. */
bool saved_state_write(struct worker *worker, struct error *err);
/* Writes it again if the session is paused to disk, and nothing is being done to its machine. */
void saved_state_update(struct worker *worker);
/* For a session that runs again, or ends. Harmless if there is none. */
void saved_state_remove(void);

/* Reads the state for a `restore` order. Adds to `order` what the session was started with, and
 * returns the rest. */
json_t *saved_state_read(struct order *order, struct error *err);
/* Applies what saved_state_read() returned to a worker whose parts are open. The session is then
 * paused to disk. */
void saved_state_apply(struct worker *worker, const json_t *state);
