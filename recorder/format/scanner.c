#include "recorder/format/scanner.h"

#include "common/text.h"
#include "recorder/format/event.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define READ_AHEAD (64 * KIB)

struct seq_name {
    char text[24];
};

static struct seq_name name_of(int64_t seq)
{
    struct seq_name name;
    snprintf(name.text, sizeof(name.text), "%" PRId64, seq);
    return name;
}

#define BAD(err, ...) (error_set(err, ERROR_INTERNAL, __VA_ARGS__), SCAN_BAD)

struct scanner scanner_of(int fd, const struct key_set *keys)
{
    return (struct scanner){.fd = fd, .keys = keys};
}

void scanner_free(struct scanner *scanner)
{
    json_decref(STEAL(scanner->json));
    json_decref(STEAL(scanner->erasures));
    json_decref(STEAL(scanner->erased_frames));
    buffer_free(&scanner->window);
}

void scanner_move(struct scanner *scanner, const struct scan_state *state)
{
    scanner->state = *state;
    buffer_clear(&scanner->window);
}

/* Appends up to `size` bytes; fewer means that the file has ended. */
static bool read_at(int fd, uint64_t offset, size_t size, struct buffer *out, struct error *err)
{
    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, buffer_reserve(out, size), size, (off_t)offset));
    if (got < 0)
        return error_errno(err, "cannot read the replay");
    out->length += (size_t)got;
    return true;
}

/* Makes the window start at `offset` and hold at least `size` bytes. */
static enum scan_status fill(struct scanner *scanner, uint64_t offset, size_t size,
                             struct error *err)
{
    struct buffer *window = &scanner->window;
    if (offset >= scanner->window_offset && offset - scanner->window_offset < window->length)
        buffer_consume(window, offset - scanner->window_offset);
    else
        buffer_clear(window);
    scanner->window_offset = offset;

    if (window->length < size && !read_at(scanner->fd, offset + window->length,
                                          size - window->length + READ_AHEAD, window, err))
        return SCAN_FAILED;
    return window->length >= size ? SCAN_RECORD : window->length ? SCAN_TORN : SCAN_END;
}

static enum scan_status read_preamble(struct scanner *scanner, struct error *err)
{
    enum scan_status status = fill(scanner, 0, REPLAY_PREAMBLE_SIZE, err);
    if (status == SCAN_FAILED)
        return status;
    const uint8_t *bytes = scanner->window.data;
    if (status != SCAN_RECORD || memcmp(bytes, REPLAY_MAGIC, strlen(REPLAY_MAGIC)) != 0)
        return BAD(err, "the file does not begin like a replay");
    if (bytes[strlen(REPLAY_MAGIC)] > REPLAY_VERSION) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the file has format version %u; if it is from a newer Deskbox, upgrade this one",
                  bytes[strlen(REPLAY_MAGIC)]);
        return SCAN_BAD;
    }
    if (bytes[strlen(REPLAY_MAGIC)] != REPLAY_VERSION)
        return BAD(err, "the file has format version %u, and this program reads version %u",
                   bytes[strlen(REPLAY_MAGIC)], REPLAY_VERSION);
    scanner->state.chain = chain_start(NULL);
    return SCAN_RECORD;
}

/* Moves `chain` past the next record, and loads its body if it is a note or `every_body` is set. */
static enum scan_status read_record(struct scanner *scanner, struct chain *chain, bool every_body,
                                    struct error *err)
{
    struct record *record = &scanner->record;
    enum scan_status status = fill(scanner, chain->offset, RECORD_HEAD_SIZE, err);
    if (status != SCAN_RECORD)
        return status;
    if (!chain_follow(chain, scanner->window.data, record, err))
        return SCAN_BAD;
    if (record->kind != RECORD_NOTE && chain->offset > LIMIT_REPLAY)
        return BAD(err, "it lies beyond the size limit");
    if (record->kind != RECORD_NOTE && !every_body)
        return SCAN_RECORD;
    status = fill(scanner, record->before.offset, RECORD_HEAD_SIZE + record->size, err);
    scanner->body = scanner->window.data + RECORD_HEAD_SIZE;
    return status;
}

static bool check_signature(struct scanner *scanner, struct error *err)
{
    enum record_kind kind = scanner->record.kind;
    if (!scanner->keys || !record_is_signed(kind))
        return true;
    if (!record_check_proof(&scanner->record, scanner->body, &scanner->signer))
        return error_set(err, ERROR_INTERNAL,
                         "its signature is wrong: it, or a record since the last signature, was "
                         "rewritten");
    if (kind == RECORD_CHECKPOINT || kind == RECORD_SEAL)
        return public_key_equal(&scanner->signer, &scanner->state.worker) ||
               error_set(err, ERROR_INTERNAL, "it is not signed by the session's key");
    return key_set_has(scanner->keys, &scanner->signer) ||
           error_set(err, ERROR_INTERNAL, "it is signed by key %s, which is not a trusted key",
                     public_key_id(&scanner->signer).text);
}

/* Erasure notes are at the end of the file, so this skips ahead over all other records. */
static void collect_erasures(struct scanner *from)
{
    from->erasures = json_object();
    from->erased_frames = json_array();
    AUTO_SCANNER struct scanner ahead = scanner_of(from->fd, from->keys);
    struct chain chain = from->state.chain;
    struct error ignored;
    while (read_record(&ahead, &chain, false, &ignored) == SCAN_RECORD) {
        if (ahead.record.kind != RECORD_NOTE || !check_signature(&ahead, &ignored))
            continue;
        json_auto_t *note = event_decode(record_content(&ahead.record, ahead.body), NULL, &ignored);
        json_t *data = json_object_get(note, "data");
        const char *type = json_get_string(note, "type", NULL);
        if (text_equal(type, EVENT_ERASED))
            json_object_set(from->erasures, name_of(json_get_integer(data, "seq", 0)).text, data);
        else if (text_equal(type, EVENT_FRAMES_ERASED))
            json_array_append(from->erased_frames, data);
    }
}

static bool frame_may_be_erased(const struct scanner *scanner)
{
    int64_t offset = (int64_t)scanner->record.before.offset;
    for (size_t i = 0; i < json_array_size(scanner->erased_frames); i++) {
        const json_t *data = json_array_get(scanner->erased_frames, i);
        if (offset >= json_get_integer(data, "start", 0) &&
            offset < json_get_integer(data, "end", 0))
            return true;
    }
    return false;
}

json_t *scanner_erasure(const struct scanner *scanner)
{
    return json_object_get(scanner->erasures, name_of(scanner->record.seq).text);
}

static bool is_accounted_for(const struct scanner *scanner)
{
    if (record_is_frame(scanner->record.kind))
        return frame_may_be_erased(scanner);
    const json_t *erasure = scanner_erasure(scanner);
    return scanner->record.kind == RECORD_EVENT
               ? erasure != NULL
               : text_equal(json_get_string(erasure, "type", NULL), EVENT_ANNOTATED);
}

static bool check_erasure(struct scanner *scanner, struct error *err)
{
    enum record_kind kind = scanner->record.kind;
    bool may_be_annotation = kind == RECORD_NOTE && scanner->state.phase != PHASE_OPEN;
    if ((record_is_signed(kind) && !may_be_annotation) ||
        !record_body_is_erased(&scanner->record, scanner->body))
        return error_set(err, ERROR_INTERNAL, "its content does not match its digest");
    if (!scanner->erasures)
        collect_erasures(scanner);
    return is_accounted_for(scanner) ||
           error_set(err, ERROR_INTERNAL, "it is erased, and no valid note accounts for that");
}

static bool take_header(struct scanner *scanner, struct error *err)
{
    struct span content = record_content(&scanner->record, scanner->body);
    scanner->json = json_parse(content.data, content.size, err);
    const char *worker = json_get_string(scanner->json, "worker_key", NULL);
    if (!json_is_object(json_object_get(scanner->json, "session")) ||
        (worker && !text_to_bytes(worker, scanner->state.worker.bytes, SIGNING_KEY_SIZE)))
        return error_set(err, ERROR_INTERNAL, "the header is malformed");
    if (!worker)
        scanner->state.phase = PHASE_SEALED;
    return true;
}

static bool take_event(struct scanner *scanner, struct error *err)
{
    scanner->json = event_decode(record_content(&scanner->record, scanner->body), NULL, err);
    if (!scanner->json)
        return false;
    const char *type = json_get_string(scanner->json, "type", "");
    bool is_note = scanner->record.kind == RECORD_NOTE;
    if (is_note != (text_after(type, EVENT_NOTE_PREFIX) != NULL))
        return error_set(err, ERROR_INTERNAL, "its type does not suit its kind");
    if (!is_note)
        return true;
    if (text_equal(type, EVENT_RECOVERED) != (scanner->state.phase == PHASE_OPEN))
        return error_set(err, ERROR_INTERNAL, "a %s note cannot stand here", type);
    if (scanner->state.phase == PHASE_OPEN)
        scanner->state.phase = PHASE_RECOVERED;
    return true;
}

static bool take_record(struct scanner *scanner, struct error *err)
{
    const struct record *record = &scanner->record;
    if ((record->kind == RECORD_HEADER) != (record->before.records == 0))
        return error_set(err, ERROR_INTERNAL, "the header must come first, and once");
    if (scanner->state.phase != PHASE_OPEN && record->kind != RECORD_NOTE)
        return error_set(err, ERROR_INTERNAL, "it follows the end of the replay");
    scanner->is_erased = !record_body_matches(record, scanner->body);
    if (scanner->is_erased)
        return check_erasure(scanner, err);
    if (!check_signature(scanner, err))
        return false;

    if (record->kind == RECORD_HEADER)
        return take_header(scanner, err);
    if (record_is_event(record->kind))
        return take_event(scanner, err);
    if (record->kind == RECORD_SEAL)
        scanner->state.phase = PHASE_SEALED;
    return true;
}

enum scan_status scanner_next(struct scanner *scanner, struct error *err)
{
    json_decref(STEAL(scanner->json));
    enum scan_status status =
        scanner->state.chain.offset ? SCAN_RECORD : read_preamble(scanner, err);
    if (status != SCAN_RECORD)
        return status;

    struct chain after = scanner->state.chain;
    status = read_record(scanner, &after, true, err);
    scanner->is_torn = status == SCAN_TORN;
    if ((status == SCAN_END || status == SCAN_TORN) && !scanner->state.chain.records)
        return BAD(err, "the header is cut short");
    if (status == SCAN_TORN && scanner->state.phase != PHASE_OPEN)
        return BAD(err, "stray bytes follow the end of the replay");
    if (status != SCAN_RECORD)
        return status;
    if (!take_record(scanner, err))
        return SCAN_BAD;
    scanner->state.chain = after;
    return SCAN_RECORD;
}

bool record_read(int fd, uint64_t offset, struct record *record, struct buffer *body,
                 struct error *err)
{
    buffer_clear(body);
    if (!read_at(fd, offset, RECORD_HEAD_SIZE, body, err))
        return false;
    if (body->length == RECORD_HEAD_SIZE && record_parse_head(body->data, offset, record, err)) {
        buffer_clear(body);
        if (!read_at(fd, offset + RECORD_HEAD_SIZE, record->size, body, err))
            return false;
        if (body->length == record->size && record_body_matches(record, body->data))
            return true;
    }
    return error_set(err, ERROR_WRONG_STATE,
                     "the replay is damaged at byte %" PRIu64 "; verify it to learn more", offset);
}
