#include "recorder/store/playback.h"

#include "common/text.h"
#include "recorder/format/event.h"

#include <fcntl.h>
#include <inttypes.h>

#define PAGE_BYTES (4 * MIB)
#define READ_AHEAD_MAX ((off_t)(32 * MIB))
#define TYPES_MAX 64
/* Several times what the writer puts between keyframes. */
#define DELTAS_MAX INT64_C(65536)

#define SELECT_EVENT "SELECT id, position, time_ms, type, actor, erased FROM events "

void playback_close(struct playback *playback)
{
    if (!playback->index)
        return;
    index_roll_back(STEAL(playback->index));
    fd_close(&playback->fd);
}

json_t *playback_present(int64_t started_ms, int64_t seq, int64_t time_ms, const json_t *content)
{
    json_t *data = json_object_get(content, "data");
    return json_pack("{sI so sI sO? sO? so so*}", "seq", (json_int_t)seq, "time",
                     json_time(time_ms), "at_ms", (json_int_t)(time_ms - started_ms), "type",
                     json_object_get(content, "type"), "actor", json_object_get(content, "actor"),
                     "data", data ? json_incref(data) : json_object(), "erased",
                     data ? NULL : json_true());
}

static json_t *read_content(const struct playback *playback, int64_t offset, int64_t seq,
                            size_t *size, struct error *err)
{
    AUTO_BUFFER struct buffer body = {0};
    struct record record;
    if (!record_read(playback->fd, (uint64_t)offset, &record, &body, err))
        return NULL;
    if (record_is_event(record.kind) && record.seq == seq)
        return event_decode(record_content(&record, body.data), size, err);
    error_set(err, ERROR_WRONG_STATE, "event %" PRId64 " is not where it was; verify the replay",
              seq);
    return NULL;
}

static json_t *read_event(const struct playback *playback, sqlite3_stmt *rows, size_t *size,
                          struct error *err)
{
    int64_t seq = sqlite3_column_int64(rows, 0) & INDEX_SEQ_MAX;
    json_auto_t *content =
        sqlite3_column_int(rows, 5)
            ? json_pack("{ss so}", "type", index_text(rows, 3), "actor", index_json(rows, 4))
            : read_content(playback, sqlite3_column_int64(rows, 1), seq, size, err);
    if (!content)
        return NULL;
    return playback_present(playback->replay.started_ms, seq, sqlite3_column_int64(rows, 2),
                            content);
}

/* GLOB patterns, as a JSON array. */
static json_t *parse_types(const char *list, struct error *err)
{
    json_auto_t *patterns = json_array();
    do {
        size_t length = strspn(list, "abcdefghijklmnopqrstuvwxyz0123456789_.");
        length += list[length] == '*';
        if (!length || (list[length] && list[length] != ',') ||
            json_array_size(patterns) == TYPES_MAX) {
            error_set(err, ERROR_BAD_REQUEST,
                      "type must be up to %d event types with commas between, as in call,egress.*",
                      TYPES_MAX);
            return NULL;
        }
        json_array_append_new(patterns, json_stringn(list, length));
        list += length;
    } while (*list++);
    return STEAL(patterns);
}

static json_t *page_of(struct index *index, json_t *items, bool more, int64_t last,
                       struct error *err)
{
    if (!index_check(index, err))
        return NULL;
    return json_pack("{sO so?}", "items", items, "next",
                     more ? json_sprintf("%" PRId64, last) : NULL);
}

json_t *playback_events(struct playback *playback, const struct event_query *query,
                        struct error *err)
{
    json_auto_t *patterns = query->types ? parse_types(query->types, err) : NULL;
    if (query->types && !patterns)
        return NULL;

    int64_t number = playback->replay.number;
    AUTO_ROWS sqlite3_stmt *rows = index_query(
        playback->index,
        SELECT_EVENT "WHERE id > ?1 AND id <= ?2 AND (?3 IS NULL OR "
                     "EXISTS (SELECT 1 FROM json_each(?3) WHERE events.type GLOB value)) "
                     "AND (?4 IS NULL OR ?4 IN (actor ->> 'subject', actor ->> 'kind', "
                     "actor ->> 'role', actor ->> 'token_id')) ORDER BY id",
        "iijs", index_event_id(number, query->after), index_event_id(number, INDEX_SEQ_MAX),
        patterns, query->actor);

    json_auto_t *items = json_array();
    int64_t last = 0;
    size_t total = 0;
    bool more;
    while ((more = index_step(playback->index, rows)) && json_array_size(items) < query->limit &&
           total < PAGE_BYTES) {
        size_t size = 0;
        json_t *event = read_event(playback, rows, &size, err);
        if (!event && !last)
            return NULL;
        if (!event)
            break; /* the next page reports it */
        last = json_get_integer(event, "seq", 0);
        total += size;
        json_array_append_new(items, event);
    }
    return page_of(playback->index, items, more, last, err);
}

json_t *playback_event(struct playback *playback, int64_t seq, struct moment *moment,
                       struct error *err)
{
    AUTO_ROWS sqlite3_stmt *rows = index_query(playback->index, SELECT_EVENT "WHERE id = ?", "i",
                                               index_event_id(playback->replay.number, seq));
    if (!index_step(playback->index, rows)) {
        if (index_check(playback->index, err))
            error_set(err, ERROR_NOT_FOUND, "the replay has no event with seq %" PRId64, seq);
        return NULL;
    }
    *moment = (struct moment){sqlite3_column_int64(rows, 2), sqlite3_column_int64(rows, 1)};
    return read_event(playback, rows, NULL, err);
}

json_t *playback_frames(struct playback *playback, int64_t after_ms, size_t limit,
                        struct error *err)
{
    int64_t started_ms = playback->replay.started_ms;
    AUTO_ROWS sqlite3_stmt *rows = index_query(
        playback->index,
        "SELECT DISTINCT time_ms FROM frames WHERE replay = ? AND time_ms > ? ORDER BY time_ms",
        "ii", playback->replay.number, started_ms + after_ms);
    json_auto_t *items = json_array();
    bool more;
    while ((more = index_step(playback->index, rows)) && json_array_size(items) < limit) {
        after_ms = sqlite3_column_int64(rows, 0) - started_ms;
        json_array_append_new(items, json_integer(after_ms));
    }
    return page_of(playback->index, items, more, after_ms, err);
}

#define SELECT_FRAME "SELECT time_ms, position FROM frames WHERE replay = ? AND "

/* Leaves `moment` alone if there is none. */
static bool find_frame(struct playback *playback, const char *sql, int64_t at_ms,
                       struct moment *moment)
{
    const struct replay *replay = &playback->replay;
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(playback->index, sql, "ii", replay->number, replay->started_ms + at_ms);
    if (!index_step(playback->index, rows))
        return false;
    *moment = (struct moment){sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1)};
    return true;
}

bool playback_stretch(struct playback *playback, int64_t from_ms, int64_t to_ms,
                      struct stretch *stretch, struct error *err)
{
    static const char UNTIL[] = SELECT_FRAME "time_ms <= ? ORDER BY time_ms DESC, position";
    static const char AFTER[] = SELECT_FRAME "is_key AND time_ms > ? ORDER BY time_ms, position";
    const struct replay *replay = &playback->replay;
    struct moment end = {replay->ended_ms + 1, (int64_t)replay->scanned.chain.offset};
    struct moment start = end;
    if (!find_frame(playback, UNTIL, from_ms, &start))
        find_frame(playback, AFTER, from_ms, &start);
    find_frame(playback, AFTER, to_ms, &end);

    AUTO_ROWS sqlite3_stmt *rows = index_query(playback->index,
                                               "SELECT count(*) FROM frames WHERE replay = ? AND "
                                               "position >= ? AND position < ? AND NOT erased",
                                               "iii", replay->number, start.offset, end.offset);
    *stretch = (struct stretch){
        .from_ms = start.time_ms - replay->started_ms,
        .to_ms = end.time_ms - 1 - replay->started_ms,
        .start = start.offset,
        .end = end.offset,
        .frames = index_step(playback->index, rows) ? sqlite3_column_int64(rows, 0) : 0,
    };
    return index_check(playback->index, err);
}

struct moment playback_moment_at(const struct playback *playback, int64_t at_ms)
{
    return (struct moment){playback->replay.started_ms + at_ms, INT64_MAX};
}

/* Appends the offsets of frames, from the last one before `moment` back to its keyframe. */
static bool list_frames(struct playback *playback, struct moment moment, struct buffer *offsets,
                        struct error *err)
{
    AUTO_ROWS sqlite3_stmt *rows =
        index_query(playback->index,
                    "SELECT position, is_key, erased FROM frames WHERE replay = ? AND "
                    "(time_ms, position) < (?, ?) ORDER BY time_ms DESC, position DESC LIMIT ?",
                    "iiii", playback->replay.number, moment.time_ms, moment.offset, DELTAS_MAX);
    int64_t first = 0, last = 0;
    for (bool is_key = false; !is_key && index_step(playback->index, rows);) {
        if (sqlite3_column_int(rows, 2))
            return error_set(err, ERROR_NOT_FOUND, "the screen at that moment is erased");
        first = sqlite3_column_int64(rows, 0);
        last = MAX(last, first);
        buffer_append(offsets, &first, sizeof(first));
        is_key = sqlite3_column_int(rows, 1);
    }
    /* An old replay is not in the page cache, so prefetch all of these frames in one read. */
    posix_fadvise(playback->fd, first, MIN(last - first + 1, READ_AHEAD_MAX), POSIX_FADV_WILLNEED);
    return index_check(playback->index, err) &&
           (offsets->length ||
            error_set(err, ERROR_NOT_FOUND, "the replay has no frame as early as that"));
}

bool playback_seek(struct playback *playback, struct moment moment, struct frame_decoder *decoder,
                   struct error *err)
{
    AUTO_BUFFER struct buffer offsets = {0};
    if (!list_frames(playback, moment, &offsets, err))
        return false;

    AUTO_BUFFER struct buffer body = {0};
    while (offsets.length) {
        uint64_t offset;
        offsets.length -= sizeof(offset);
        memcpy(&offset, offsets.data + offsets.length, sizeof(offset));
        struct record record;
        if (!record_read(playback->fd, offset, &record, &body, err) ||
            !frame_decoder_apply(decoder, record.kind, record_content(&record, body.data), err))
            return false;
    }
    return true;
}
