/* A profile's way from its file to a session's worker, and back. The worker gets the archive in the
 * clear and a key of its own; it leaves the sealed file in its folder, so no server need be running
 * when the session ends. */
#pragma once

#include "server/session/session.h"

/* For the worker's `start`: {name, stored, key}, or NULL with no profile. Only a writer has a key.
 */
json_t *handover_order(const struct session *session);
/* Takes a `profile` stream that the session's worker opened. */
void handover_accept(struct session *session, struct stream *stream);
/* How much longer than others the session's worker may take to end. */
uint64_t handover_grace_ms(const struct session *session);

/* Once the worker is gone and before its folder is: stores what it left, if that is whole. It
 * blocks, is safe in any thread, and may be repeated by the next server. */
void handover_collect(struct session *session);
/* Then, on the loop: brings the profile's row and the session's record up to date. */
void handover_finish(struct session *session);
