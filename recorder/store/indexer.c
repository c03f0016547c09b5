#include "recorder/store/indexer.h"

#include "common/clock.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/store/annotations.h"
#include "recorder/store/shards.h"
#include "recorder/store/signer.h"
#include "recorder/store/words.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRANSACTION_MS 50
#define ACTOR_SIZE_MAX 1024

/* Only a compromised worker writes an actor so large. */
static const json_t *bounded_actor(const json_t *holder)
{
    const json_t *actor = json_object_get(holder, "actor");
    return json_dumpb(actor, NULL, 0, JSON_COMPACT) <= ACTOR_SIZE_MAX ? actor : NULL;
}

/* `event` has the type and the actor. */
static void add_words(struct index *index, int64_t id, const json_t *event, const json_t *data)
{
    AUTO_BUFFER struct buffer words = {0};
    AUTO_BUFFER struct buffer names = {0};
    if (text_equal(json_get_string(event, "type", NULL), EVENT_ANNOTATED)) {
        words_of_labels(&words, json_object_get(data, "labels"));
        words_of_event(&words, json_object_get(data, "comment"));
    } else {
        words_of_event(&words, data);
    }
    /* The labels are in the header, and are found as words of the first event. */
    json_auto_t *session =
        (id & INDEX_SEQ_MAX) == 1 ? catalog_session(index, id >> INDEX_SEQ_BITS) : NULL;
    words_of_labels(&words, json_object_get(session, "labels"));
    words_of_actor(&names, bounded_actor(event));
    words_of_type(&names, json_get_string(event, "type", ""));
    shards_add_words(index, id, buffer_text(&words), buffer_text(&names));
}

static void add_event(struct index *index, const struct replay *replay,
                      const struct scanner *scanner)
{
    const struct record *record = &scanner->record;
    int64_t id = index_event_id(replay->number, record->seq);
    const json_t *event = scanner->json ? scanner->json : scanner_erasure(scanner);
    const json_t *actor = bounded_actor(event);
    index_run(index, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", "iiisji", id,
              (int64_t)record->before.offset, record->time_ms, json_get_string(event, "type", ""),
              actor, (int64_t)!scanner->json);
    index_run(index,
              "INSERT OR IGNORE INTO actors SELECT ?, value, ? FROM json_each(?) "
              "WHERE key IN ('subject', 'kind', 'role') AND type = 'text'",
              "isj", replay->number, replay->project, actor);
    add_words(index, id, event, json_object_get(scanner->json, "data"));
}

static bool erase_event(struct index *index, const struct replay *replay, int fd,
                        const json_t *erasure, struct error *err)
{
    int64_t seq = json_get_integer(erasure, "seq", 0);
    int64_t id = index_event_id(replay->number, seq);
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(index, "SELECT position FROM events WHERE id = ? AND NOT erased", "i", id);
    if (!index_step(index, rows))
        return true;
    if (!signer_blank(fd, (uint64_t)sqlite3_column_int64(rows, 0), seq, err))
        return false;
    index_run(index, "UPDATE events SET erased = 1 WHERE id = ?", "i", id);
    annotations_remove(index, replay, seq);
    shards_delete_words(index, id, id);
    add_words(index, id, erasure, NULL);
    return true;
}

static bool erase_frames(struct index *index, const struct replay *replay, int fd,
                         const json_t *erasure, struct error *err)
{
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(index,
                    "UPDATE frames SET erased = 1 WHERE replay = ? AND position >= ? AND "
                    "position < ? AND NOT erased RETURNING position",
                    "iii", replay->number, json_get_integer(erasure, "start", 0),
                    json_get_integer(erasure, "end", 0));
    while (index_step(index, rows))
        if (!signer_blank_frame(fd, (uint64_t)sqlite3_column_int64(rows, 0), err))
            return false;
    return true;
}

static bool add_record(struct index *index, struct replay *replay, const struct scanner *scanner,
                       struct error *err)
{
    const struct record *record = &scanner->record;
    if (record->kind != RECORD_NOTE)
        replay->ended_ms = record->time_ms;
    if (record_is_frame(record->kind)) {
        replay->frames++;
        index_run(index, "INSERT INTO frames VALUES (?, ?, ?, ?, ?)", "iiiii", replay->number,
                  record->time_ms, (int64_t)record->before.offset,
                  (int64_t)(record->kind == RECORD_KEYFRAME), (int64_t)scanner->is_erased);
    }
    if (!record_is_event(record->kind))
        return true;
    add_event(index, replay, scanner);
    const char *type = json_get_string(scanner->json, "type", NULL);
    const json_t *data = json_object_get(scanner->json, "data");
    if (text_equal(type, EVENT_ANNOTATED))
        annotations_add(index, replay, record->seq, scanner->json);
    if (text_equal(type, EVENT_FRAMES_ERASED))
        return erase_frames(index, replay, scanner->fd, data, err);
    return !text_equal(type, EVENT_ERASED) || erase_event(index, replay, scanner->fd, data, err);
}

/* A file whose header does not check out still gets a row, in no project, so that the first admin
 * can see it and delete it. */
static enum scan_status add_replay(struct index *index, const char *id, struct scanner *scanner,
                                   struct replay *replay, struct error *err)
{
    enum scan_status status = scanner_next(scanner, err);
    json_t *session = json_object_get(scanner->json, "session");
    if (status == SCAN_RECORD && !text_equal(json_get_string(session, "id", NULL), id)) {
        error_set(err, ERROR_INTERNAL, "the header is another session's");
        status = SCAN_BAD;
    }
    *replay = (struct replay){0};
    text_copy(replay->id, sizeof(replay->id), id);
    if (status == SCAN_RECORD) {
        text_copy(replay->project, sizeof(replay->project),
                  json_get_string(session, "project", "default"));
        replay->number = json_get_integer(scanner->json, "number", 0);
        replay->started_ms = replay->ended_ms = scanner->record.time_ms;
        replay->scanned = scanner->state;
    }
    catalog_add(index, replay, status == SCAN_RECORD ? session : NULL);
    return status;
}

static enum scan_status resume(struct index *index, const char *id, struct scanner *scanner,
                               struct replay *replay, struct error *err)
{
    if (catalog_find(index, id, replay) && !replay->scanned.chain.records)
        index_run(index, "DELETE FROM replays WHERE id = ?", "s", id);
    scanner_move(scanner,
                 replay->scanned.chain.records ? &replay->scanned : &(struct scan_state){0});
    if (!replay->scanned.chain.records)
        return add_replay(index, id, scanner, replay, err);

    struct stat file;
    if (fstat(scanner->fd, &file) == 0 && (uint64_t)file.st_size < replay->scanned.chain.offset) {
        error_set(err, ERROR_INTERNAL, "the file has been cut to %jd bytes",
                  (intmax_t)file.st_size);
        return SCAN_BAD;
    }
    return SCAN_RECORD;
}

bool indexer_advance(struct index *index, struct scanner *scanner, const char *id,
                     struct replay *replay, bool *more, struct error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + TRANSACTION_MS;
    bool has_notes = false;
    index_run(index, "BEGIN IMMEDIATE", "");
    enum scan_status status = resume(index, id, scanner, replay, err);
    while (status == SCAN_RECORD && (status = scanner_next(scanner, err)) == SCAN_RECORD) {
        if (!add_record(index, replay, scanner, err))
            status = SCAN_FAILED;
        replay->scanned = scanner->state;
        has_notes |= scanner->record.kind == RECORD_NOTE;
        if (clock_monotonic_ms() >= deadline_ms)
            break;
    }
    /* What the notes erased must be gone from the disk before the index says so. */
    if (has_notes && status != SCAN_FAILED && fdatasync(scanner->fd) < 0) {
        error_errno(err, "cannot erase from the replay");
        status = SCAN_FAILED;
    }
    if (status == SCAN_FAILED) {
        index_roll_back(index);
        return false;
    }

    *replay->problem = '\0';
    if (status == SCAN_BAD)
        snprintf(replay->problem, sizeof(replay->problem),
                 "record %" PRIu64 " at byte %" PRIu64 ": %.180s", replay->scanned.chain.records,
                 replay->scanned.chain.offset, err->message);
    catalog_save(index, replay);
    index_run(index, "COMMIT", "");
    *more = status == SCAN_RECORD;
    return index_check(index, err);
}
