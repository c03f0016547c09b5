#include "recorder/writer/writer.h"

#include "common/clock.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "recorder/format/event.h"
#include "recorder/format/frame_encoder.h"
#include "recorder/format/record.h"
#include "recorder/format/tail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <unistd.h>

/* Disk space is claimed ahead of the writing, so that a full disk is noticed while there is still
 * room for the results of calls under way and, after those, for the signatures. */
#define SPARE_FOR_RESULTS (256 * KIB)
#define SPARE_FOR_SIGNATURES (16 * KIB)
#define CLAIM_STEP (256 * KIB)

/* Frames alone, such as a blinking caret's, are signed less often than events. */
#define FRAME_CHECKPOINT_MS 5000
/* Fewer changed tiles take less time than waking a thread. */
#define FRAME_THREAD_TILES 12
#define FRAME_ROOM_KEPT (256 * KIB)

struct replay_writer {
    int fd;
    EVP_PKEY *key;
    struct thread_pool *syncing;
    /* The errno of the first sync that failed. The kernel reports lost writes only once, so no
     * later success makes up for it. */
    atomic_int sync_failure;

    struct frame_encoder *encoder;
    struct buffer frame; /* a record that is encoded and not yet written */
    enum record_kind frame_kind;
    uint64_t frame_bytes;
    struct thread_pool *framing;
    const struct picture *picture; /* while `framing` has the writer to itself */

    uint64_t limit;
    uint64_t claimed;   /* the file's blocks are allocated up to here */
    int64_t epoch_ms;   /* the wall time at which the monotonic clock read zero */
    int64_t event_ms;   /* the time of the last event */
    struct chain chain; /* after the last record */
    struct chain signed_to;
    uint64_t synced_to;
    const char *closed_because;
};

static bool refuse(struct error *err)
{
    err->code = ERROR_RECORDING_FAILED;
    return error_prefix(err, "the session cannot be recorded");
}

static int64_t now_ms(const struct replay_writer *writer)
{
    return writer->epoch_ms + clock_monotonic_ms();
}

static bool claim(struct replay_writer *writer, uint64_t end)
{
    uint64_t start = writer->chain.offset;
    if (end > writer->claimed &&
        TEMP_FAILURE_RETRY(
            fallocate(writer->fd, FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)(end - start))) < 0 &&
        errno != EOPNOTSUPP)
        return false;
    writer->claimed = MAX(writer->claimed, end);
    return true;
}

static bool make_room(struct replay_writer *writer, uint64_t end, struct error *err)
{
    if (end > writer->limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "its replay has reached the size limit (limit replay_bytes)");
    if (end <= writer->claimed || claim(writer, end + CLAIM_STEP) || claim(writer, end))
        return true;
    return error_errno(err, "cannot extend its replay");
}

static bool is_open(struct replay_writer *writer, struct error *err)
{
    if (writer->closed_because)
        return error_set(err, ERROR_WRONG_STATE, "%s", writer->closed_because);
    errno = writer->sync_failure;
    return !errno || error_errno(err, "the disk lost part of its replay");
}

/* Writes the record that record_start() began, provided that `spare` bytes remain after it. */
static bool append(struct replay_writer *writer, enum record_kind kind, struct buffer *bytes,
                   uint64_t spare, struct error *err)
{
    if (!is_open(writer, err) ||
        !make_room(writer, writer->chain.offset + bytes->length + spare, err))
        return false;
    struct chain after = writer->chain;
    chain_link(&after, bytes->data, bytes->length, kind, now_ms(writer), writer->key);

    if (!tail_write(writer->fd, writer->chain.offset, span_of(bytes))) {
        error_errno(err, "cannot write its replay");
        writer->claimed = 0; /* truncating frees the preallocated space */
        if (ftruncate(writer->fd, (off_t)writer->chain.offset) < 0)
            writer->closed_because = "its replay ends in half a record";
        return false;
    }
    writer->chain = after;
    return true;
}

static bool append_signature(struct replay_writer *writer, enum record_kind kind, uint64_t spare,
                             struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    record_start(&bytes, kind);
    return append(writer, kind, &bytes, spare, err);
}

void replay_writer_encode_ahead(struct replay_writer *writer, const struct picture *picture)
{
    if (writer->frame.length)
        return;
    record_start(&writer->frame, RECORD_DELTA); /* a keyframe starts alike */
    if (!frame_encoder_encode(writer->encoder, picture, &writer->frame, &writer->frame_kind))
        buffer_clear(&writer->frame);
}

static bool append_encoded_frame(struct replay_writer *writer, struct error *err)
{
    if (!writer->frame.length)
        return true;
    bool written = append(writer, writer->frame_kind, &writer->frame, SPARE_FOR_RESULTS, err);
    if (written)
        writer->frame_bytes += writer->frame.length;
    else
        frame_encoder_restart(writer->encoder);
    buffer_clear(&writer->frame);
    return written;
}

static bool append_frame(struct replay_writer *writer, const struct picture *picture,
                         struct error *err)
{
    if (!append_encoded_frame(writer, err))
        return false;
    replay_writer_encode_ahead(writer, picture);
    return append_encoded_frame(writer, err);
}

/* The error is ignored here: a keyframe stays due, so replay_writer_frame() retries and reports. */
static void run_framing(void *owner)
{
    struct replay_writer *writer = owner;
    struct error err;
    append_frame(writer, writer->picture, &err);
}

static void finish_framing(struct replay_writer *writer)
{
    if (writer->picture)
        thread_pool_cancel(writer->framing);
    writer->picture = NULL;
}

static void run_syncing(void *owner)
{
    struct replay_writer *writer = owner;
    if (TEMP_FAILURE_RETRY(fdatasync(writer->fd)) < 0 && !writer->sync_failure)
        writer->sync_failure = errno;
}

struct replay_writer *replay_writer_prepare(void)
{
    struct replay_writer *writer = NEW(struct replay_writer);
    writer->fd = -1;
    writer->encoder = frame_encoder_new();
    writer->closed_because = "its replay has not begun";
    /* Warm up OpenSSL: a process's first key and first random bytes take milliseconds. */
    EVP_PKEY_free(signing_generate());
    AUTO_BUFFER struct buffer warm_up = {0};
    chain_append(&(struct chain){0}, &warm_up, RECORD_EVENT, 0, (struct span){0}, NULL);

    writer->syncing = thread_pool_new(1);
    writer->framing = thread_pool_new(1);
    return writer;
}

static bool take_file(struct replay_writer *writer, const json_t *credentials, struct error *err)
{
    if (!writer->key || !tail_from_json(&writer->chain, json_object_get(credentials, "tail")))
        return error_set(err, ERROR_INTERNAL, "its credentials are malformed");
    if (flock(writer->fd, LOCK_EX | LOCK_NB) < 0) /* tells the server that the writer lives */
        return error_errno(err, "cannot lock its replay");
    return tail_is_at(writer->fd, writer->chain.offset) ||
           error_set(err, ERROR_INTERNAL, "its replay has been written to already");
}

bool replay_writer_begin(struct replay_writer *writer, int fd, const json_t *credentials,
                         struct error *err)
{
    writer->fd = fd;
    writer->key = signing_import(json_get_string(credentials, "key", ""));
    writer->limit = (uint64_t)json_get_integer(credentials, "limit", LIMIT_REPLAY);
    writer->epoch_ms = json_get_integer(credentials, "epoch_ms", 0);
    if (!take_file(writer, credentials, err))
        return refuse(err);
    writer->signed_to = writer->chain;
    writer->closed_because = NULL;
    return true;
}

void replay_writer_free(struct replay_writer *writer)
{
    if (!writer)
        return;
    finish_framing(writer);
    thread_pool_wait(writer->syncing);
    thread_pool_free(writer->framing);
    thread_pool_free(writer->syncing);
    frame_encoder_free(writer->encoder);
    buffer_free(&writer->frame);
    EVP_PKEY_free(writer->key);
    fd_close(&writer->fd);
    free(writer);
}

static bool append_event(struct replay_writer *writer, const char *type, const json_t *actor,
                         const json_t *data, struct error *err)
{
    if (text_after(type, EVENT_NOTE_PREFIX))
        return error_set(err, ERROR_BAD_REQUEST, "only the server writes %s events", type);
    bool concludes = text_equal(type, "result") || text_equal(type, "session.ended");
    AUTO_BUFFER struct buffer bytes = {0};
    record_start(&bytes, RECORD_EVENT);
    return event_encode(&bytes, type, actor, data, err) &&
           append(writer, RECORD_EVENT, &bytes,
                  concludes ? SPARE_FOR_SIGNATURES : SPARE_FOR_RESULTS, err);
}

int64_t replay_writer_event(struct replay_writer *writer, const char *type, const json_t *actor,
                            const json_t *data, struct error *err)
{
    finish_framing(writer);
    if (!append_event(writer, type, actor, data, err)) {
        refuse(err);
        return -1;
    }
    writer->event_ms = writer->chain.time_ms;
    return writer->chain.seq;
}

int64_t replay_writer_seq(const struct replay_writer *writer)
{
    return writer->chain.seq;
}

int64_t replay_writer_time_ms(const struct replay_writer *writer)
{
    return writer->event_ms;
}

void replay_writer_start_frame(struct replay_writer *writer, const struct picture *picture)
{
    if (writer->picture || frame_encoder_backlog(writer->encoder, picture) < FRAME_THREAD_TILES)
        return;
    writer->picture = picture;
    thread_pool_run(writer->framing, NULL, run_framing, NULL, writer);
}

bool replay_writer_frame(struct replay_writer *writer, const struct picture *picture,
                         struct error *err)
{
    finish_framing(writer);
    return append_frame(writer, picture, err) || refuse(err);
}

uint64_t replay_writer_frame_bytes(const struct replay_writer *writer)
{
    return writer->frame_bytes;
}

bool replay_writer_is_half_full(const struct replay_writer *writer)
{
    return writer->chain.offset >= writer->limit / 2;
}

static bool checkpoint_is_due(const struct replay_writer *writer)
{
    return writer->chain.seq > writer->signed_to.seq ||
           (writer->chain.records > writer->signed_to.records &&
            now_ms(writer) - writer->signed_to.time_ms >= FRAME_CHECKPOINT_MS);
}

bool replay_writer_tick(struct replay_writer *writer, struct error *err)
{
    finish_framing(writer);
    if (!writer->frame.length && writer->frame.capacity > FRAME_ROOM_KEPT)
        buffer_free(&writer->frame);
    bool healthy = is_open(writer, err);
    if (healthy && checkpoint_is_due(writer)) {
        /* Half of the room for signatures is the seal's. */
        healthy = append_signature(writer, RECORD_CHECKPOINT, SPARE_FOR_SIGNATURES / 2, err);
        if (healthy)
            writer->signed_to = writer->chain;
    }
    if (writer->synced_to < writer->chain.offset) {
        writer->synced_to = writer->chain.offset;
        if (!thread_pool_waiting(writer->syncing))
            thread_pool_run(writer->syncing, NULL, run_syncing, NULL, writer);
    }
    return healthy || refuse(err);
}

bool replay_writer_seal(struct replay_writer *writer, struct error *err)
{
    finish_framing(writer);
    if (!append_signature(writer, RECORD_SEAL, 0, err))
        return refuse(err);
    writer->closed_because = "its replay is sealed";
    /* Truncating returns the space that was claimed ahead. */
    if (ftruncate(writer->fd, (off_t)writer->chain.offset) < 0 || fdatasync(writer->fd) < 0) {
        error_errno(err, "cannot finish its replay");
        return refuse(err);
    }
    flock(writer->fd, LOCK_UN);
    return true;
}
