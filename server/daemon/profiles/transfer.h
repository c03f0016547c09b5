/* A profile's way from its file to a session's worker, and back. */
#pragma once

#include "common/link.h"
#include "server/daemon/profiles/profiles.h"
#include "server/protocol/order.h"

/* Whether the session saves a profile when it ends. */
bool transfer_saves(const struct session_record *record);
/* The profile's part of the session's start order. The caller frees its key. */
struct profile_order transfer_order(struct profiles *profiles, const struct session_record *record);
/* Sends the profile down a stream that the session's worker has opened. `sending` is true
 * meanwhile. */
void transfer_send(struct profiles *profiles, const struct session_record *record, uv_loop_t *loop,
                   struct stream *stream, bool *sending);

/* Stores what the worker has left in the session's `folder`, if that is whole, and returns the
 * record's `profile_save`. It blocks, is safe in any thread, and may be repeated after a crash. */
json_t *transfer_collect(struct profiles *profiles, const struct session_record *record,
                         const char *folder);
/* Once the record has that, on the loop: brings the profile's row up to date. */
void transfer_finish(struct profiles *profiles, const struct session_record *record,
                     const char *folder);
