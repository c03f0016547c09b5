/* The full-text index is many small tables, each for a range of replays' numbers. FTS5 forgets a
 * deleted word only when its whole table is merged, so in one table every deletion would cost as
 * much as all the history. A shard is named by the first number of its range, which reaches up to
 * the next shard's. */
#pragma once

#include "recorder/store/index.h"

/* The shard whose range has that number, or -1. */
int64_t shards_find(struct index *index, int64_t number);

/* These need a transaction. */

/* Makes sure that there is a shard for a replay that is about to be added. */
void shards_admit(struct index *index, int64_t number);
void shards_add_words(struct index *index, int64_t event_id, const char *words, const char *names);
/* Deletes the words of one replay's events, from the id `first` to `last`. */
void shards_delete_words(struct index *index, int64_t first, int64_t last);
void shards_drop_all(struct index *index);

/* Leaves no trace of deleted text in the index's files. Call it outside a transaction. */
void shards_scrub(struct index *index);
