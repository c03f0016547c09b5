/* Brings a guest from its first connection to a painted desktop: for the pool, as a session starts,
 * and after a reset. If that cannot be done the session fails, and `ready` is not called. */
#pragma once

#include "server/worker/worker.h"

struct handshake *handshake_new(struct worker *worker);
/* It does only what an earlier handshake of the same guest has left to do. */
void handshake_begin(struct handshake *handshake, void (*ready)(struct worker *worker));
/* Call it when the guest is replaced, so that the next handshake starts from nothing. */
void handshake_forget(struct handshake *handshake);
/* Sets the clock of a guest that has been paused. If that was by an earlier worker, this one also
 * connects to its screen and its browser. */
void handshake_repeat(struct handshake *handshake, void (*ready)(struct worker *worker));
/* For a fork's child that has stood by: the same, and the rest of its handshake. Nothing waits. */
void handshake_catch_up(struct handshake *handshake);
