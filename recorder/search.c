#include "recorder/search.h"

#include "common/clock.h"
#include "recorder/catalog.h"
#include "recorder/words.h"

#include <inttypes.h>

#define HITS_PER_REPLAY 10
#define PAGE_MS 2000

static int64_t latest_ms(const struct search *search)
{
    return search->to_ms ? search->to_ms : INT64_MAX;
}

/* Takes the rows of a query that gives one number, and returns that or -1. */
static int64_t first_number(struct index *index, sqlite3_stmt *query)
{
    AUTO_ROWS sqlite3_stmt *rows = query;
    return index_step(index, rows) ? sqlite3_column_int64(rows, 0) : -1;
}

#define REPLAY_FILTER                                                                      \
    "number <= ?2 AND ended_ms >= ?3 AND started_ms <= ?4 AND (?5 IS NULL OR NOT EXISTS (" \
    "SELECT 1 FROM json_each(?5) AS wanted WHERE NOT EXISTS ("                             \
    "SELECT 1 FROM json_each(session, '$.labels') AS label "                               \
    "WHERE wanted.value IN (label.key, label.key || '=' || label.value)))) "               \
    "ORDER BY number DESC LIMIT 1"

/* The highest number up to `most` whose replay is in the project and time and has the labels. */
static int64_t next_replay(struct index *index, const struct search *search, int64_t most)
{
    const char *sql = search->project
                          ? "SELECT number FROM replays WHERE project = ?1 AND " REPLAY_FILTER
                          : "SELECT number FROM replays WHERE " REPLAY_FILTER;
    return first_number(index, index_query(index, sql, "siiij", search->project, most,
                                           search->from_ms, latest_ms(search), search->labels));
}

/* The highest number up to `most` whose replay has a matching event. */
static int64_t next_match(struct index *index, const char *match, int64_t most)
{
    int64_t id = first_number(
        index, index_query(index,
                           "SELECT rowid FROM search WHERE search MATCH ? AND rowid <= ? "
                           "ORDER BY rowid DESC LIMIT 1",
                           "si", match, index_event_id(most, INDEX_SEQ_MAX)));
    return id < 0 ? -1 : id >> INDEX_SEQ_BITS;
}

/* The id of the replay's first event that is not before `time_ms`. Times rise with ids. */
static int64_t first_event_from(struct index *index, const struct replay *replay, int64_t time_ms)
{
    int64_t low = index_event_id(replay->number, 1);
    int64_t high = time_ms > replay->started_ms ? low + replay->scanned.chain.seq : low;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        sqlite3_stmt *rows =
            index_query(index, "SELECT time_ms FROM events WHERE id = ?", "i", middle);
        if (first_number(index, rows) < time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Up to one hit more than is shown. */
static json_t *find_hits(struct index *index, const struct search *search, const char *match,
                         const struct replay *replay)
{
    int64_t first = first_event_from(index, replay, search->from_ms);
    int64_t last = latest_ms(search) < replay->scanned.chain.time_ms
                       ? first_event_from(index, replay, search->to_ms + 1) - 1
                       : index_event_id(replay->number, INDEX_SEQ_MAX);
    AUTO_ROWS sqlite3_stmt *rows = index_query(
        index,
        "SELECT events.id, time_ms, type, events.actor, snippet(search, 0, '', '', '…', 24) "
        "FROM search CROSS JOIN events ON events.id = search.rowid "
        "WHERE search MATCH ? AND search.rowid BETWEEN ? AND ? ORDER BY search.rowid",
        "sii", match, first, last);

    json_t *hits = json_array();
    while (json_array_size(hits) <= HITS_PER_REPLAY && index_step(index, rows)) {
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

/* Adds the replay unless `match` finds nothing in it, and says whether it did. */
static bool add_replay(struct index *index, const struct search *search, const char *match,
                       int64_t number, json_t *items)
{
    struct replay replay;
    if (!catalog_find_number(index, number, &replay))
        return false;
    json_auto_t *hits = match ? find_hits(index, search, match, &replay) : NULL;
    if (hits && !json_array_size(hits))
        return false;

    json_t *item = catalog_describe(index, &replay);
    if (hits) {
        bool more = json_array_remove(hits, HITS_PER_REPLAY) == 0;
        json_object_update_new(item, json_pack("{sO sb}", "hits", hits, "more_hits", more));
    }
    json_array_append_new(items, item);
    return true;
}

json_t *search_run(struct index *index, const struct search *search, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};
    if (!words_query(&query, search->text, search->actor, err))
        return NULL;
    const char *match = query.length ? buffer_text(&query) : NULL;

    /* The two tables take turns to skip ahead, so that neither a common word nor a common label
     * makes the search long. */
    int64_t deadline_ms = clock_monotonic_ms() + PAGE_MS;
    json_auto_t *items = json_array();
    index_run(index, "BEGIN", "");
    int64_t number = next_replay(index, search, search->cursor ? search->cursor - 1 : INT64_MAX);
    while (number >= 0 && json_array_size(items) < search->limit &&
           clock_monotonic_ms() < deadline_ms) {
        bool added = add_replay(index, search, match, number--, items);
        if (match && number >= 0 && (!added || json_array_size(items) == search->limit))
            number = next_match(index, match, number);
        number = next_replay(index, search, number);
    }
    index_run(index, "COMMIT", "");
    if (!index_check(index, err))
        return NULL;
    return json_pack("{sO so?}", "items", items, "next",
                     number >= 0 ? json_sprintf("%" PRId64, number + 1) : NULL);
}
