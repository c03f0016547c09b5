/* A query for whole words jumps to any replay at little cost, so it is run anew for each. For a
 * long prefix, FTS5 begins every run by merging all the places of all its words. That query is run
 * once in each shard, and swept through from the newest event to the oldest. */
#include "recorder/store/matches.h"

#include "recorder/store/shards.h"
#include "recorder/store/words.h"

#define HITS (MATCHES_PER_REPLAY + 1)

#define SELECT_HITS(table)                                                                     \
    "SELECT events.id, time_ms, type, events.actor, snippet(" table ", 0, '" WORDS_MATCH_START \
    "', '" WORDS_MATCH_END "', '…', 24) "                                                    \
    "FROM " table " CROSS JOIN events ON events.id = " table ".rowid WHERE " table             \
    " MATCH ? AND " table ".rowid BETWEEN ? AND ? ORDER BY " table ".rowid"

static sqlite3_stmt *newest_first(struct matches *matches, int64_t most)
{
    return index_query_shard(matches->index, matches->shard,
                             "SELECT rowid FROM " INDEX_SHARD " WHERE " INDEX_SHARD
                             " MATCH ? AND rowid <= ? "
                             "ORDER BY rowid DESC",
                             "si", matches->query, index_event_id(most, INDEX_SEQ_MAX));
}

static int64_t next_id(struct matches *matches, sqlite3_stmt *rows)
{
    return index_step(matches->index, rows) ? sqlite3_column_int64(rows, 0) : -1;
}

struct matches matches_open(struct index *index, const char *query, bool has_long_prefix)
{
    return (struct matches){index, query, has_long_prefix, HITS, .shard = -1};
}

void matches_close(struct matches *matches)
{
    sqlite3_reset(STEAL(matches->sweep));
}

/* Moves on to the shard of that replay's number, if there is one. */
static bool enter_shard(struct matches *matches, int64_t number)
{
    if (matches->shard >= 0 && number >= matches->shard)
        return true;
    matches_close(matches);
    matches->shard = shards_find(matches->index, number);
    if (matches->shard >= 0 && matches->has_long_prefix) {
        matches->sweep = newest_first(matches, number);
        matches->swept_to = next_id(matches, matches->sweep);
    }
    return matches->shard >= 0;
}

static int64_t sweep_down_to(struct matches *matches, int64_t id)
{
    while (matches->swept_to > id)
        matches->swept_to = next_id(matches, matches->sweep);
    return matches->swept_to;
}

int64_t matches_next_replay(struct matches *matches, int64_t most)
{
    for (; enter_shard(matches, most); most = matches->shard - 1) {
        int64_t id = matches->sweep ? sweep_down_to(matches, index_event_id(most, INDEX_SEQ_MAX))
                                    : index_number(matches->index, newest_first(matches, most));
        if (id >= 0)
            return id >> INDEX_SEQ_BITS;
    }
    return -1;
}

/* The sweep runs backwards, so it has passed a replay's first hits before it knows them. They are
 * copied to the table `shown`, which gives their snippets. */
static bool show_first_hits(struct matches *matches, int64_t first, int64_t last)
{
    int64_t ids[HITS];
    size_t count = 0;
    for (int64_t id = sweep_down_to(matches, last); id >= first;
         id = sweep_down_to(matches, id - 1))
        ids[count++ % HITS] = id;
    if (!count)
        return false;
    json_auto_t *wanted = json_array();
    for (size_t i = 0; i < MIN(count, HITS); i++)
        json_array_append_new(wanted, json_integer(ids[i]));
    index_run(matches->index, "DELETE FROM shown", "");
    index_run_shard(
        matches->index, matches->shard,
        "INSERT INTO shown (rowid, words, actor) SELECT rowid, words, actor FROM " INDEX_SHARD
        " WHERE rowid IN (SELECT value FROM json_each(?))",
        "j", wanted);
    return true;
}

json_t *matches_in(struct matches *matches, const struct replay *replay, int64_t first,
                   int64_t last)
{
    json_t *hits = json_array();
    if (!enter_shard(matches, replay->number) ||
        (matches->sweep && !show_first_hits(matches, first, last)))
        return hits;
    AUTO_ROWS sqlite3_stmt *rows =
        index_query_shard(matches->index, matches->shard,
                          matches->sweep ? SELECT_HITS("shown") : SELECT_HITS(INDEX_SHARD), "sii",
                          matches->query, first, last);
    while (json_array_size(hits) < matches->hits_max && index_step(matches->index, rows)) {
        int64_t time_ms = sqlite3_column_int64(rows, 1);
        json_t *hit = json_pack(
            "{sI so sI ss so}", "seq", (json_int_t)(sqlite3_column_int64(rows, 0) & INDEX_SEQ_MAX),
            "time", json_time(time_ms), "at_ms", (json_int_t)(time_ms - replay->started_ms), "type",
            index_text(rows, 2), "actor", index_json(rows, 3));
        json_object_update_new(hit, words_to_snippet(index_text(rows, 4)));
        json_array_append_new(hits, hit);
    }
    return hits;
}
