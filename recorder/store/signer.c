#include "recorder/store/signer.h"

#include "common/clock.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/format/tail.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE 4096
#define SECTOR 512

static struct chain put_header(struct buffer *out, EVP_PKEY *key, int64_t time_ms, json_t *header)
{
    AUTO_BUFFER struct buffer content = {0};
    json_write(&content, header);
    json_decref(header);
    struct chain chain = chain_start(out);
    chain_append(&chain, out, RECORD_HEADER, time_ms, span_of(&content), key);
    return chain;
}

json_t *signer_begin(int fd, EVP_PKEY *key, const json_t *session, int64_t number,
                     struct error *err)
{
    AUTO_KEY EVP_PKEY *worker = signing_generate();
    struct public_key public = signing_public(worker);
    int64_t now_ms = clock_wall_ms();
    int64_t epoch_ms = now_ms - clock_monotonic_ms();

    AUTO_BUFFER struct buffer bytes = {0};
    struct chain chain =
        put_header(&bytes, key, now_ms,
                   json_pack("{sO sI ss}", "session", session, "number", (json_int_t)number,
                             "worker_key", public_key_hex(&public).text));
    if (!tail_write(fd, 0, span_of(&bytes))) {
        error_errno(err, "cannot write the replay's header");
        return NULL;
    }
    return json_pack("{ss so sI}", "key", signing_export(worker).text, "tail", tail_to_json(&chain),
                     "epoch_ms", (json_int_t)epoch_ms);
}

void signer_begin_log(struct buffer *out, EVP_PKEY *key, const char *name)
{
    put_header(out, key, clock_wall_ms(), json_pack("{s{ss}}", "session", "id", name));
}

static bool append_note(struct buffer *out, struct chain *chain, EVP_PKEY *key, const json_t *note,
                        struct error *err)
{
    /* A note of any other type would make readers treat the rest of the file as damaged. */
    const char *type = json_get_string(note, "type", "");
    if (!text_after(type, EVENT_NOTE_PREFIX))
        return error_set(err, ERROR_INTERNAL, "%s is not the type of a note", type);
    AUTO_BUFFER struct buffer content = {0};
    if (!event_encode(&content, type, json_object_get(note, "actor"), json_object_get(note, "data"),
                      err))
        return false;
    chain_append(chain, out, RECORD_NOTE, clock_wall_ms(), span_of(&content), key);
    return true;
}

bool signer_notes(int fd, struct chain *chain, EVP_PKEY *key, const json_t *notes,
                  struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct chain after = *chain;
    for (size_t i = 0; i < json_array_size(notes); i++)
        if (!append_note(&bytes, &after, key, json_array_get(notes, i), err))
            return false;

    if (!tail_write(fd, chain->offset, span_of(&bytes)) || fdatasync(fd) < 0) {
        error_errno(err, "cannot record %s", json_get_string(json_array_get(notes, 0), "type", ""));
        err->code = ERROR_RECORDING_FAILED;
        if (ftruncate(fd, (off_t)chain->offset) < 0)
            error_prefix(err, "half a note remains");
        return false;
    }
    *chain = after;
    return true;
}

bool signer_note(int fd, struct chain *chain, EVP_PKEY *key, const char *type, const json_t *actor,
                 const json_t *data, struct error *err)
{
    json_auto_t *notes = json_pack("[{ss sO* sO*}]", "type", type, "actor", actor, "data", data);
    return signer_notes(fd, chain, key, notes, err);
}

static bool is_zero_from(int fd, uint64_t offset, uint64_t end)
{
    static const uint8_t ZEROS[PAGE];
    for (uint8_t bytes[PAGE]; offset < end; offset += PAGE) {
        size_t size = MIN(PAGE, end - offset);
        if (pread(fd, bytes, size, (off_t)offset) != (ssize_t)size ||
            memcmp(bytes, ZEROS, size) != 0)
            return false;
    }
    return true;
}

bool signer_is_unfinished(const struct scanner *scanner)
{
    struct stat file;
    if (scanner->is_torn || fstat(scanner->fd, &file) < 0)
        return scanner->is_torn;

    /* After a power cut a file can be longer than what reached the disk, and the rest reads as
     * zeros, from the bad record or from a sector boundary within it. */
    uint64_t size = (uint64_t)file.st_size;
    uint64_t start = scanner->state.chain.offset;
    bool has_head = scanner->record.before.offset == start;
    uint64_t end = has_head ? record_end(&scanner->record) : start + RECORD_HEAD_SIZE;
    return is_zero_from(scanner->fd, MAX(start, (MIN(end, size) - 1) / SECTOR * SECTOR), size);
}

/* Where an open file's last whole record ends. */
struct ending {
    bool is_open; /* and valid up to there */
    struct chain chain;
    int64_t signed_seq;
    json_int_t dropped;
};

static bool drop_torn_record(int fd, const struct key_set *keys, struct ending *ending,
                             struct error *err)
{
    struct stat file;
    if (fstat(fd, &file) < 0)
        return error_errno(err, "cannot examine the replay");

    AUTO_SCANNER struct scanner scanner = scanner_of(fd, keys);
    enum scan_status status;
    while ((status = scanner_next(&scanner, err)) == SCAN_RECORD)
        if (record_is_signed(scanner.record.kind))
            ending->signed_seq = scanner.record.seq;
    if (status == SCAN_FAILED)
        return false;
    ending->chain = scanner.state.chain;
    ending->dropped = file.st_size - (off_t)ending->chain.offset;
    ending->is_open = scanner.state.phase == PHASE_OPEN && ending->chain.records &&
                      (status != SCAN_BAD || signer_is_unfinished(&scanner));
    return !ending->is_open || !ending->dropped ||
           ftruncate(fd, (off_t)ending->chain.offset) == 0 ||
           error_errno(err, "cannot drop the replay's torn record");
}

static bool close_unsealed(int fd, EVP_PKEY *key, const struct key_set *keys, bool *changed,
                           struct error *err)
{
    struct ending ending = {0};
    if (!drop_torn_record(fd, keys, &ending, err))
        return false;
    if (!ending.is_open)
        return true;

    *changed = true;
    json_auto_t *actor = json_pack("{ss}", "kind", "server");
    json_auto_t *data = json_pack("{sI sI}", "dropped_bytes", ending.dropped, "signed_seq",
                                  (json_int_t)ending.signed_seq);
    if (!signer_note(fd, &ending.chain, key, EVENT_RECOVERED, actor, data, err))
        return false;
    /* Truncating frees the disk space that the writer had preallocated. */
    return ftruncate(fd, (off_t)ending.chain.offset) == 0 ||
           error_errno(err, "cannot trim the replay");
}

json_t *signer_reopen(int fd, const struct key_set *keys, struct chain *end, struct error *err)
{
    struct ending ending = {0};
    /* A worker that has just been killed may still hold the lock. */
    if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0) {
        error_errno(err, "cannot lock the replay");
        return NULL;
    }
    bool found = drop_torn_record(fd, keys, &ending, err) &&
                 (ending.is_open ||
                  error_set(err, ERROR_RECORDING_FAILED, "its replay is closed or damaged"));
    flock(fd, LOCK_UN);
    *end = ending.chain;
    int64_t now_ms = MAX(clock_wall_ms(), end->time_ms);
    return found ? json_pack("{so sI}", "tail", tail_to_json(end), "epoch_ms",
                             (json_int_t)(now_ms - clock_monotonic_ms()))
                 : NULL;
}

bool signer_recover(int fd, EVP_PKEY *key, const struct key_set *keys, bool *changed,
                    struct error *err)
{
    *changed = false;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, ERROR_WRONG_STATE, "the replay is still being written");
    bool closed = close_unsealed(fd, key, keys, changed, err);
    flock(fd, LOCK_UN);
    return closed;
}

static bool read_head(int fd, uint64_t offset, struct record *record, struct error *err)
{
    uint8_t head[RECORD_HEAD_SIZE];
    return pread(fd, head, sizeof(head), (off_t)offset) == sizeof(head) &&
           record_parse_head(head, offset, record, err);
}

static bool blank(int fd, const struct record *record)
{
    AUTO_FREE uint8_t *zeros = xcalloc(1, record->size);
    return tail_write(fd, record->before.offset + RECORD_HEAD_SIZE,
                      (struct span){zeros, record->size});
}

bool signer_blank(int fd, uint64_t offset, int64_t seq, struct error *err)
{
    struct record record;
    if (!read_head(fd, offset, &record, err) || !record_is_event(record.kind) || record.seq != seq)
        return error_set(err, ERROR_WRONG_STATE, "event %" PRId64 " is not where it was", seq);
    return blank(fd, &record) || error_errno(err, "cannot erase event %" PRId64, seq);
}

bool signer_blank_frame(int fd, uint64_t offset, struct error *err)
{
    struct record record;
    if (!read_head(fd, offset, &record, err) || !record_is_frame(record.kind))
        return error_set(err, ERROR_WRONG_STATE, "a frame is not where it was");
    return blank(fd, &record) || error_errno(err, "cannot erase a frame");
}
