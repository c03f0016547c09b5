/* A query for whole words jumps to any replay at little cost, so it is run anew for each. For a
 * long prefix, FTS5 begins every run by merging all the places of all its words. That query is run
 * once, and swept through from the newest event to the oldest. */
#include "recorder/matches.h"

#include "recorder/words.h"

#define HITS (MATCHES_PER_REPLAY + 1)

#define SELECT_HITS(table)                                                                     \
    "SELECT events.id, time_ms, type, events.actor, snippet(" table ", 0, '', '', '…', 24) " \
    "FROM " table " CROSS JOIN events ON events.id = " table ".rowid WHERE " table             \
    " MATCH ? AND " table ".rowid BETWEEN ? AND ? ORDER BY " table ".rowid"

static sqlite3_stmt *newest_first(struct matches *matches, int64_t most)
{
    return index_query(matches->index,
                       "SELECT rowid FROM search WHERE search MATCH ? AND rowid <= ? "
                       "ORDER BY rowid DESC",
                       "si", matches->query, index_event_id(most, INDEX_SEQ_MAX));
}

static int64_t next_id(struct matches *matches, sqlite3_stmt *rows)
{
    return index_step(matches->index, rows) ? sqlite3_column_int64(rows, 0) : -1;
}

struct matches matches_open(struct index *index, const char *query, bool has_long_prefix,
                            int64_t most)
{
    struct matches matches = {index, query};
    if (!has_long_prefix)
        return matches;
    matches.sweep = newest_first(&matches, most);
    matches.swept_to = next_id(&matches, matches.sweep);
    return matches;
}

void matches_close(struct matches *matches)
{
    sqlite3_reset(STEAL(matches->sweep));
}

static int64_t sweep_down_to(struct matches *matches, int64_t id)
{
    while (matches->swept_to > id)
        matches->swept_to = next_id(matches, matches->sweep);
    return matches->swept_to;
}

int64_t matches_next_replay(struct matches *matches, int64_t most)
{
    AUTO_ROWS sqlite3_stmt *rows = matches->sweep ? NULL : newest_first(matches, most);
    int64_t id = matches->sweep ? sweep_down_to(matches, index_event_id(most, INDEX_SEQ_MAX))
                                : next_id(matches, rows);
    return id < 0 ? -1 : id >> INDEX_SEQ_BITS;
}

/* The sweep meets the first hits last, too late for their snippets. Those come from a table that
 * holds the hits alone. */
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
    index_run(matches->index,
              "INSERT INTO shown (rowid, words, actor) SELECT rowid, words, actor FROM search "
              "WHERE rowid IN (SELECT value FROM json_each(?))",
              "j", wanted);
    return true;
}

json_t *matches_in(struct matches *matches, const struct replay *replay, int64_t first,
                   int64_t last)
{
    json_t *hits = json_array();
    if (matches->sweep && !show_first_hits(matches, first, last))
        return hits;
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(matches->index, matches->sweep ? SELECT_HITS("shown") : SELECT_HITS("search"),
                    "sii", matches->query, first, last);
    while (json_array_size(hits) < HITS && index_step(matches->index, rows)) {
        int64_t time_ms = sqlite3_column_int64(rows, 1);
        json_array_append_new(
            hits, json_pack("{sI so sI ss so so}", "seq",
                            (json_int_t)(sqlite3_column_int64(rows, 0) & INDEX_SEQ_MAX), "time",
                            json_time(time_ms), "at_ms", (json_int_t)(time_ms - replay->started_ms),
                            "type", index_text(rows, 2), "actor", index_json(rows, 3), "snippet",
                            words_to_snippet(index_text(rows, 4))));
    }
    return hits;
}
