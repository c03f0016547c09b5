/* The events that match a full-text query, replay by replay from the newest. It needs a
 * transaction, which is to be rolled back. */
#pragma once

#include "recorder/store/catalog.h"

#define MATCHES_PER_REPLAY 10

struct matches {
    struct index *index;
    const char *query;
    bool has_long_prefix;
    size_t hits_max;     /* at first one more than are shown; it may rise without a long prefix */
    int64_t shard;       /* the shard being searched, or -1 */
    sqlite3_stmt *sweep; /* only for a query with a long prefix */
    int64_t swept_to;    /* the id that it stands at, or -1 at its end */
};

/* Borrows `query`. */
struct matches matches_open(struct index *index, const char *query, bool has_long_prefix);
/* Harmless on a zeroed one. */
void matches_close(struct matches *matches);

/* Across calls of these two functions, the replay numbers must not rise. */

/* The highest number up to `most` whose replay has a match, or -1. */
int64_t matches_next_replay(struct matches *matches, int64_t most);
/* The replay's first hits from the event id `first` to `last`: up to `hits_max`. */
json_t *matches_in(struct matches *matches, const struct replay *replay, int64_t first,
                   int64_t last);
