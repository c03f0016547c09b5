#include "recorder/store/catalog.h"

#include "common/text.h"
#include "recorder/store/shards.h"

#define SELECT_REPLAY                                                                         \
    "SELECT number, id, project, started_ms, ended_ms, frames, problem, size, records, seq, " \
    "time_ms, hash, phase, worker, archived, borrowed_ms, alteration FROM replays "

bool replay_id_is_valid(const char *id)
{
    size_t length = strspn(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");
    return length > 0 && length < REPLAY_ID_SIZE && !id[length];
}

static void read_bytes(sqlite3_stmt *rows, int column, uint8_t bytes[SHA256_SIZE])
{
    const void *blob = sqlite3_column_blob(rows, column);
    if (blob && sqlite3_column_bytes(rows, column) == SHA256_SIZE)
        memcpy(bytes, blob, SHA256_SIZE);
}

static bool read_replay(struct index *index, sqlite3_stmt *query, struct replay *replay)
{
    AUTO_ROWS sqlite3_stmt *rows = query;
    *replay = (struct replay){0};
    if (!index_step(index, rows))
        return false;
    replay->number = sqlite3_column_int64(rows, 0);
    text_copy(replay->id, sizeof(replay->id), index_text(rows, 1));
    text_copy(replay->project, sizeof(replay->project), index_text(rows, 2));
    replay->started_ms = sqlite3_column_int64(rows, 3);
    replay->ended_ms = sqlite3_column_int64(rows, 4);
    replay->frames = sqlite3_column_int64(rows, 5);
    text_copy(replay->problem, sizeof(replay->problem), index_text(rows, 6));

    struct chain *chain = &replay->scanned.chain;
    chain->offset = (uint64_t)sqlite3_column_int64(rows, 7);
    chain->records = (uint64_t)sqlite3_column_int64(rows, 8);
    chain->seq = sqlite3_column_int64(rows, 9);
    chain->time_ms = sqlite3_column_int64(rows, 10);
    read_bytes(rows, 11, chain->hash);
    replay->scanned.phase = sqlite3_column_int(rows, 12);
    read_bytes(rows, 13, replay->scanned.worker.bytes);
    replay->archived = (uint64_t)sqlite3_column_int64(rows, 14);
    replay->borrowed_ms = sqlite3_column_int64(rows, 15);
    text_copy(replay->alteration, sizeof(replay->alteration), index_text(rows, 16));
    return true;
}

bool catalog_find(struct index *index, const char *id, struct replay *replay)
{
    return read_replay(index, index_query(index, SELECT_REPLAY "WHERE id = ?", "s", id), replay);
}

bool catalog_find_number(struct index *index, int64_t number, struct replay *replay)
{
    return read_replay(index, index_query(index, SELECT_REPLAY "WHERE number = ?", "i", number),
                       replay);
}

bool catalog_find_after(struct index *index, int64_t number, struct replay *replay)
{
    const char *sql = SELECT_REPLAY "WHERE number > ? ORDER BY number";
    return read_replay(index, index_query(index, sql, "i", number), replay);
}

bool catalog_find_after_in(struct index *index, const char *project, int64_t before_ms,
                           int64_t number, struct replay *replay)
{
    const char *sql =
        SELECT_REPLAY "WHERE project = ? AND started_ms < ? AND number > ? ORDER BY number";
    return read_replay(index, index_query(index, sql, "sii", project, before_ms, number), replay);
}

bool catalog_find_unarchived(struct index *index, int64_t number, struct replay *replay)
{
    const char *sql = SELECT_REPLAY "WHERE archived != size AND number > ? ORDER BY number";
    return read_replay(index, index_query(index, sql, "i", number), replay);
}

bool catalog_find_borrowed(struct index *index, int64_t before_ms, int64_t number,
                           struct replay *replay)
{
    const char *sql = SELECT_REPLAY "WHERE borrowed_ms > 0 AND borrowed_ms < ? AND number > ? "
                                    "ORDER BY number";
    return read_replay(index, index_query(index, sql, "ii", before_ms, number), replay);
}

int64_t catalog_last_number(struct index *index)
{
    return index_number(index, index_query(index, "SELECT max(number) FROM replays", ""));
}

int64_t catalog_size_of(struct index *index, const char *project)
{
    const char *sql = "SELECT sum(size) FROM replays WHERE project = ? AND NOT borrowed_ms";
    return index_number(index, index_query(index, sql, "s", project));
}

json_t *catalog_totals(struct index *index)
{
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(index,
                    "SELECT json_object('replays', count(*), 'events', coalesce(sum(seq), 0), "
                    "'damaged', count(nullif(problem, ''))) FROM replays",
                    "");
    return index_step(index, rows) ? index_json(rows, 0) : NULL;
}

static const char *state_of(const struct replay *replay)
{
    if (replay_problem(replay))
        return "damaged";
    if (replay->scanned.phase == PHASE_OPEN)
        return "recording";
    return replay->scanned.phase == PHASE_SEALED ? "sealed" : "recovered";
}

json_t *catalog_session(struct index *index, int64_t number)
{
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(index, "SELECT session FROM replays WHERE number = ?", "i", number);
    return index_step(index, rows) ? index_json(rows, 0) : NULL;
}

json_t *catalog_unannotated(void)
{
    return json_pack("{s{} sn sn si}", "added_labels", "score", "scored_by", "annotations", 0);
}

static json_t *sum_of_annotations(struct index *index, int64_t number)
{
    json_t *sum = catalog_unannotated();
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(index, "SELECT annotated FROM replays WHERE number = ?", "i", number);
    if (index_step(index, rows))
        json_object_update_new(sum, index_json(rows, 0));
    return sum;
}

json_t *catalog_describe(struct index *index, const struct replay *replay)
{
    json_t *description = json_pack("{ss ss}", "id", replay->id, "project", replay->project);
    json_object_update_missing_new(description, catalog_session(index, replay->number));

    bool ended = *replay->problem || replay->scanned.phase != PHASE_OPEN;
    const struct chain *chain = &replay->scanned.chain;
    json_object_update_new(
        description, json_pack("{ss ss* so so sI sI sI sI}", "state", state_of(replay), "problem",
                               replay_problem(replay), "started_at", json_time(replay->started_ms),
                               "ended_at", json_time(ended ? replay->ended_ms : 0), "duration_ms",
                               (json_int_t)(replay->ended_ms - replay->started_ms), "events",
                               (json_int_t)chain->seq, "frames", (json_int_t)replay->frames, "size",
                               (json_int_t)chain->offset));
    json_object_set_new(description, "archived", json_boolean(replay_is_archived(replay)));
    json_object_update_new(description, sum_of_annotations(index, replay->number));
    return description;
}

void catalog_add(struct index *index, struct replay *replay, const json_t *session)
{
    struct replay other;
    replay->number = MAX(0, MIN(replay->number, INDEX_NUMBER_MAX - INT32_MAX));
    while (catalog_find_number(index, replay->number, &other))
        replay->number++;
    shards_admit(index, replay->number);
    index_run(index,
              "INSERT INTO replays (number, id, project, session, started_ms) "
              "VALUES (?, ?, ?, ?, ?)",
              "issji", replay->number, replay->id, replay->project, session, replay->started_ms);
}

void catalog_save(struct index *index, const struct replay *replay)
{
    const struct chain *chain = &replay->scanned.chain;
    index_run(index,
              "UPDATE replays SET ended_ms = ?, frames = ?, problem = ?, size = ?, records = ?, "
              "seq = ?, time_ms = ?, hash = ?, phase = ?, worker = ? WHERE number = ?",
              "iisiiiikiki", replay->ended_ms, replay->frames, replay->problem,
              (int64_t)chain->offset, (int64_t)chain->records, chain->seq, chain->time_ms,
              chain->hash, (int64_t)replay->scanned.phase, replay->scanned.worker.bytes,
              replay->number);
}

void catalog_save_archived(struct index *index, const struct replay *replay)
{
    index_run(index, "UPDATE replays SET archived = ?, borrowed_ms = ? WHERE id = ?", "iis",
              (int64_t)replay->archived, replay->borrowed_ms, replay->id);
}

void catalog_save_alteration(struct index *index, const struct replay *replay)
{
    index_run(index, "UPDATE replays SET alteration = ? WHERE id = ?", "ss", replay->alteration,
              replay->id);
}

static bool has_archived(struct index *index)
{
    AUTO_ROWS sqlite3_stmt *rows = index_query(index, "SELECT 1 FROM replays WHERE archived", "");
    return index_step(index, rows);
}

void catalog_forget_archived(struct index *index, bool keep_borrowed)
{
    /* It writes only if it must, or a locked index would stop every start. */
    if (has_archived(index))
        index_run(index,
                  keep_borrowed ? "UPDATE replays SET archived = 0, borrowed_ms = 0 WHERE archived"
                                : "UPDATE replays SET archived = 0",
                  "");
}

bool catalog_forget(struct index *index, int64_t number, struct error *err)
{
    index_run(index, "BEGIN IMMEDIATE", "");
    int64_t first = index_event_id(number, 0);
    int64_t last = index_event_id(number, INDEX_SEQ_MAX);
    shards_delete_words(index, first, last);
    index_run(index, "DELETE FROM events WHERE id BETWEEN ? AND ?", "ii", first, last);
    index_run(index, "DELETE FROM annotations WHERE id BETWEEN ? AND ?", "ii", first, last);
    index_run(index, "DELETE FROM actors WHERE replay = ?", "i", number);
    index_run(index, "DELETE FROM frames WHERE replay = ?", "i", number);
    index_run(index, "DELETE FROM replays WHERE number = ?", "i", number);
    index_run(index, "COMMIT", "");
    return index_check(index, err);
}
