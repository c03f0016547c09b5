/* Copies what is new in a replay file to the index, a short transaction at a time. One thread at a
 * time may do so. */
#pragma once

#include "recorder/store/catalog.h"

/* Leaves the replay's row in `replay` and says whether to call again. Damage in the file does not
 * fail the call: it becomes the replay's `problem`. The file must be writable, because the note of
 * an erasure is carried out here, which also completes one that a crash interrupted. Pass the same
 * scanner each time, or each call would read all erasures again. */
bool indexer_advance(struct index *index, struct scanner *scanner, const char *id,
                     struct replay *replay, bool *more, struct error *err);
