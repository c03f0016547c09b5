/* A session's volumes on their way to its worker and back: at the start, on demand and at the end.
 */
#pragma once

#include "server/daemon/volumes/volumes.h"

/* Whether the session saves any when it ends. */
bool volume_transfer_saves(const struct session_record *record);
/* The same for the volumes that `mounts` name, which may be NULL. */
bool volume_transfer_saves_any(const struct session_record *record, const json_t *mounts);
/* The `volumes` of the session's start order, or NULL. */
json_t *volume_transfer_order(struct volumes *volumes, const struct session_record *record);
/* Takes a `volume` stream that the session's worker has opened. `sending` is true while an archive
 * goes down one. */
void volume_transfer_accept(struct volumes *volumes, const struct session_record *record,
                            const char *folder, struct stream *stream, const json_t *head,
                            bool *sending);
/* Whether a save of the session in `folder` is being stored. */
bool volume_transfer_is_storing(const char *folder);

/* The three steps of an end, which may be repeated after a crash. The first returns what the others
 * take, which is NULL if the session saves no volume. */
json_t *volume_transfer_plan(struct volumes *volumes, const struct session_record *record,
                             const char *folder);
/* Stores what the worker has left whole in the session's `folder`. It blocks, and is safe in any
 * thread. */
void volume_transfer_collect(struct volumes *volumes, const struct session_record *record,
                             const char *folder, json_t *plan);
/* Brings the record and the volumes' rows up to date. Steals `plan`. */
void volume_transfer_finish(struct volumes *volumes, struct session_record *record, json_t *plan);
