#include "recorder/writer.h"

#include "common/clock.h"
#include "common/text.h"
#include "recorder/event.h"
#include "recorder/frame_encoder.h"
#include "recorder/syncer.h"
#include "recorder/tail.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* Disk space is claimed ahead of the writing, so that a full disk is noticed while there is still
 * room for the results of calls under way and, after those, for the signatures. */
#define SPARE_FOR_RESULTS (256 * KIB)
#define SPARE_FOR_SIGNATURES (16 * KIB)
#define CLAIM_STEP (256 * KIB)

/* Frames alone, such as a blinking caret's, are signed less often than events. */
#define FRAME_CHECKPOINT_MS 5000

struct replay_writer {
    int fd;
    EVP_PKEY *key;
    struct syncer *syncer;
    struct frame_encoder *encoder;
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
        return error_set(err, ERROR_TOO_LARGE, "its replay has reached the size limit");
    if (end <= writer->claimed || claim(writer, end + CLAIM_STEP) || claim(writer, end))
        return true;
    return error_errno(err, "cannot extend its replay");
}

static bool is_open(struct replay_writer *writer, struct error *err)
{
    if (writer->closed_because)
        return error_set(err, ERROR_WRONG_STATE, "%s", writer->closed_because);
    errno = syncer_failure(writer->syncer);
    return !errno || error_errno(err, "the disk lost part of its replay");
}

/* Writes one record, provided that `spare` bytes remain after it. */
static bool append(struct replay_writer *writer, enum record_kind kind, struct span content,
                   uint64_t spare, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct chain after = writer->chain;
    chain_append(&after, &bytes, kind, now_ms(writer), content, writer->key);
    if (!is_open(writer, err) || !make_room(writer, after.offset + spare, err))
        return false;

    if (!tail_write(writer->fd, writer->chain.offset, span_of(&bytes))) {
        error_errno(err, "cannot write its replay");
        writer->claimed = 0; /* truncating gives the claim up */
        if (ftruncate(writer->fd, (off_t)writer->chain.offset) < 0)
            writer->closed_because = "its replay ends in half a record";
        return false;
    }
    writer->chain = after;
    return true;
}

struct replay_writer *replay_writer_new(int fd, const json_t *credentials, struct error *err)
{
    struct replay_writer *writer = NEW(struct replay_writer);
    writer->fd = fd;
    writer->key = signing_import(json_get_string(credentials, "key", ""));
    writer->limit = (uint64_t)json_get_integer(credentials, "limit", LIMIT_REPLAY);
    writer->epoch_ms = json_get_integer(credentials, "epoch_ms", 0);
    writer->encoder = frame_encoder_new();

    if (!writer->key || !tail_from_json(&writer->chain, json_object_get(credentials, "tail")))
        error_set(err, ERROR_INTERNAL, "its credentials are malformed");
    else if (flock(fd, LOCK_EX | LOCK_NB) < 0) /* tells the server that the writer lives */
        error_errno(err, "cannot lock its replay");
    else if (!tail_is_at(fd, writer->chain.offset))
        error_set(err, ERROR_INTERNAL, "its replay has been written to already");
    else
        writer->syncer = syncer_new(fd, err);

    if (!writer->syncer) {
        refuse(err);
        replay_writer_free(writer);
        return NULL;
    }
    writer->signed_to = writer->chain;
    return writer;
}

void replay_writer_free(struct replay_writer *writer)
{
    if (!writer)
        return;
    syncer_free(writer->syncer);
    frame_encoder_free(writer->encoder);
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
    AUTO_BUFFER struct buffer content = {0};
    return event_encode(&content, type, actor, data, err) &&
           append(writer, RECORD_EVENT, span_of(&content),
                  concludes ? SPARE_FOR_SIGNATURES : SPARE_FOR_RESULTS, err);
}

int64_t replay_writer_event(struct replay_writer *writer, const char *type, const json_t *actor,
                            const json_t *data, struct error *err)
{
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

bool replay_writer_frame(struct replay_writer *writer, const struct picture *picture,
                         struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};
    enum record_kind kind;
    if (!frame_encoder_encode(writer->encoder, picture, &content, &kind))
        return true;
    if (append(writer, kind, span_of(&content), SPARE_FOR_RESULTS, err))
        return true;
    frame_encoder_restart(writer->encoder);
    return refuse(err);
}

static bool checkpoint_is_due(const struct replay_writer *writer)
{
    return writer->chain.seq > writer->signed_to.seq ||
           (writer->chain.records > writer->signed_to.records &&
            now_ms(writer) - writer->signed_to.time_ms >= FRAME_CHECKPOINT_MS);
}

bool replay_writer_tick(struct replay_writer *writer, struct error *err)
{
    bool healthy = is_open(writer, err);
    if (healthy && checkpoint_is_due(writer)) {
        /* Half of the room for signatures is the seal's. */
        healthy =
            append(writer, RECORD_CHECKPOINT, (struct span){0}, SPARE_FOR_SIGNATURES / 2, err);
        if (healthy)
            writer->signed_to = writer->chain;
    }
    if (writer->synced_to < writer->chain.offset) {
        writer->synced_to = writer->chain.offset;
        syncer_request(writer->syncer);
    }
    return healthy || refuse(err);
}

bool replay_writer_seal(struct replay_writer *writer, struct error *err)
{
    if (!append(writer, RECORD_SEAL, (struct span){0}, 0, err))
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
