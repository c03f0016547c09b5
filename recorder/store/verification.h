/* Verifies a stored replay, and has the index remember a failure. The indexer checks each record
 * only once, so this is how a later change to the file comes to be listed. */
#pragma once

#include "recorder/format/verify.h"
#include "recorder/store/store.h"

/* Returns what replay_verify() does, and brings `replay` up to date. `fd` is its file. */
json_t *verification_run(struct replay_store *store, struct index *index, int fd,
                         struct replay *replay, enum verdict *verdict, struct error *err);
