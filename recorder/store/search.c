#include "recorder/store/search.h"

#include "common/clock.h"
#include "recorder/store/matches.h"
#include "recorder/store/words.h"

#include <inttypes.h>

#define PAGE_MS 2000
#define ACTORS_MAX 256

static int64_t latest_ms(const struct search *search)
{
    return search->to_ms ? search->to_ms : INT64_MAX;
}

/* A label may be given as the console shows it: with a colon, and perhaps cut short. */
#define HAS_LABEL(labels)                                                                     \
    "EXISTS (SELECT 1 FROM json_each(" labels ") AS label WHERE wanted.value IN (label.key, " \
    "label.key || '=' || label.value, label.key || ': ' || label.value, "                     \
    "label.key || ':' || label.value) OR (wanted.value GLOB '?*…' AND "                     \
    "instr(label.key || ': ' || label.value, rtrim(wanted.value, '…')) = 1))"

#define REPLAY_FILTER                                                                              \
    "number <= ?2 AND ended_ms >= ?3 AND started_ms <= ?4 AND (?5 IS NULL OR NOT EXISTS ("         \
    "SELECT 1 FROM json_each(?5) AS wanted WHERE NOT " HAS_LABEL(                                  \
        "session, '$.labels'") " AND NOT " HAS_LABEL("annotated, '$.added_labels'") ")) ORDER BY " \
                                                                                    "number DESC " \
                                                                                    "LIMIT 1"

/* The highest number up to `most` whose replay is in the project and time and has the labels. */
static int64_t next_replay(struct index *index, const struct search *search, int64_t most)
{
    const char *sql = search->project
                          ? "SELECT number FROM replays WHERE project = ?1 AND " REPLAY_FILTER
                          : "SELECT number FROM replays WHERE " REPLAY_FILTER;
    return index_number(index, index_query(index, sql, "siiij", search->project, most,
                                           search->from_ms, latest_ms(search), search->labels));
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
        if (index_number(index, rows) < time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static json_t *find_hits(struct index *index, const struct search *search, struct matches *matches,
                         const struct replay *replay, int64_t after_seq)
{
    int64_t first = first_event_from(index, replay, search->from_ms);
    first = MAX(first, index_event_id(replay->number, after_seq) + 1);
    int64_t last = latest_ms(search) < replay->scanned.chain.time_ms
                       ? first_event_from(index, replay, search->to_ms + 1) - 1
                       : index_event_id(replay->number, INDEX_SEQ_MAX);
    return matches_in(matches, replay, first, last);
}

/* Adds the replay unless there is a query and it finds nothing there, and says whether it did. */
static bool add_replay(struct index *index, const struct search *search, struct matches *matches,
                       int64_t number, json_t *items)
{
    struct replay replay;
    if (!catalog_find_number(index, number, &replay))
        return false;
    json_auto_t *hits = matches->query ? find_hits(index, search, matches, &replay, 0) : NULL;
    if (hits && !json_array_size(hits))
        return false;

    json_t *item = catalog_describe(index, &replay);
    if (hits) {
        bool more = json_array_remove(hits, MATCHES_PER_REPLAY) == 0;
        json_object_update_new(item, json_pack("{sO sb}", "hits", hits, "more_hits", more));
    }
    json_array_append_new(items, item);
    return true;
}

#define NAMES_WITH_PART ") WHERE instr(lower(fold(name)), lower(fold(?2))) LIMIT ?3"

/* The index has each actor's name as one word, so a part becomes all the names that have it. */
static bool add_actors(struct index *index, const struct search *search, struct buffer *query,
                       struct error *err)
{
    const char *sql =
        search->project
            ? "SELECT name FROM (SELECT DISTINCT name FROM actors WHERE project = "
              "?1" NAMES_WITH_PART
            : "SELECT name FROM (SELECT DISTINCT project, name FROM actors" NAMES_WITH_PART;
    AUTO_ROWS sqlite3_stmt *rows = index_query(index, sql, "ssi", search->project,
                                               search->actor_part, (int64_t)ACTORS_MAX + 1);
    json_auto_t *names = json_array();
    while (index_step(index, rows))
        json_array_append_new(names, json_lossy_text(index_text(rows, 0)));
    if (json_array_size(names) > ACTORS_MAX)
        return error_set(err, ERROR_BAD_REQUEST,
                         "over %d actors have that in their name; give more of it", ACTORS_MAX);
    json_array_append_new(names, json_lossy_text(search->actor_part)); /* it may be a token's id */
    words_query_any_actor(query, names);
    return index_check(index, err);
}

static bool make_query(struct index *index, const struct search *search, struct buffer *query,
                       bool *has_long_prefix, struct error *err)
{
    return words_query(query, search->text, search->actor, search->type, has_long_prefix, err) &&
           (!search->actor_part || add_actors(index, search, query, err));
}

json_t *search_hits(struct index *index, const struct search *search, const struct replay *replay,
                    struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};
    bool has_long_prefix;
    if (!make_query(index, search, &query, &has_long_prefix, err))
        return NULL;
    if (!query.length) {
        error_set(err, ERROR_BAD_REQUEST, "give q, actor, actor_contains or type");
        return NULL;
    }
    /* One run of the query gives the page, so a long prefix needs no sweep. */
    struct matches matches = matches_open(index, buffer_text(&query), false);
    matches.hits_max = search->limit + 1;
    json_auto_t *hits = find_hits(index, search, &matches, replay, search->cursor);
    bool more = json_array_remove(hits, search->limit) == 0;
    int64_t last = json_get_integer(json_array_get(hits, search->limit - 1), "seq", 0);
    return index_check(index, err) ? json_pack("{sO so?}", "items", hits, "next",
                                               more ? json_sprintf("%" PRId64, last) : NULL)
                                   : NULL;
}

json_t *search_run(struct index *index, const struct search *search, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};
    bool has_long_prefix;
    if (!make_query(index, search, &query, &has_long_prefix, err))
        return NULL;

    /* The catalog and the full-text index each skip ahead to the other's next match, so that
     * neither a common word nor a common label makes the search slow. */
    int64_t deadline_ms = clock_monotonic_ms() + PAGE_MS;
    json_auto_t *items = json_array();
    index_run(index, "BEGIN", "");
    int64_t number = next_replay(index, search, search->cursor ? search->cursor - 1 : INT64_MAX);
    struct matches matches = {0};
    if (query.length && number >= 0)
        matches = matches_open(index, buffer_text(&query), has_long_prefix);
    while (number >= 0 && json_array_size(items) < search->limit) {
        bool added = add_replay(index, search, &matches, number--, items);
        if (matches.query && number >= 0 && (!added || json_array_size(items) == search->limit))
            number = matches_next_replay(&matches, number);
        number = next_replay(index, search, number);
        if (clock_monotonic_ms() >= deadline_ms)
            break;
    }
    matches_close(&matches);
    if (!index_check(index, err))
        return NULL;
    index_roll_back(index);
    return json_pack("{sO so?}", "items", items, "next",
                     number >= 0 ? json_sprintf("%" PRId64, number + 1) : NULL);
}
