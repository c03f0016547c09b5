#include "server/worker/downloads/sender.h"

#include "common/file.h"
#include "common/text.h"

#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE ((size_t)64 * 1024)

struct sender {
    struct stream *stream;
    int fd; /* -1 once all is sent */
    uint64_t remaining;
    EVP_MD_CTX *hash;
    struct sha256_hex expected;
    enum sender_ending ending;
    struct timer start;
    sender_done_fn *done;
    void *owner;
};

int download_open(const struct download *download, struct error *err)
{
    if (!download->stored) {
        error_set(err, ERROR_WRONG_STATE, "%s",
                  download->state == DOWNLOAD_REJECTED
                      ? "the download was rejected, and its contents deleted"
                      : "the download was released, and its copy has made room for others");
        return -1;
    }
    AUTO_CLOSE int fd = openat(download->downloads->folder, download->id,
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        error_errno(err, "cannot open the stored file");
    else if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != download->size)
        error_set(err, ERROR_CONFLICT, "the stored file has changed since it was hashed");
    else
        return fd_steal(&fd);
    return -1;
}

void sender_cancel(struct sender *sender)
{
    if (!sender)
        return;
    stream_fail(sender->stream, ERROR(ERROR_CANCELLED, "the session has ended"));
    fd_close(&sender->fd);
    EVP_MD_CTX_free(sender->hash);
    timer_free(&sender->start);
    free(sender);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct sender *sender = owner;
    sender->stream = NULL;
    if (!err && sender->fd >= 0)
        sender->done(sender->owner, NULL, ERROR(ERROR_GUEST_FAILED, "the reader left early"));
    else
        sender->done(sender->owner, result, err);
    sender_cancel(sender);
}

static bool send_piece(struct sender *sender, struct error *err)
{
    SCRATCH uint8_t piece[PIECE_SIZE];
    ssize_t got = read(sender->fd, piece, MIN(sender->remaining, sizeof(piece)));
    if (got < 0)
        return error_errno(err, "cannot read the stored file");
    EVP_DigestUpdate(sender->hash, piece, (size_t)got);
    sender->remaining -= (size_t)got;

    if (got == 0 || sender->remaining == 0) {
        if (!text_equal(crypto_sha256_finish(sender->hash).text, sender->expected.text))
            return error_set(err, ERROR_CONFLICT,
                             "the stored file has changed since it was hashed");
        fd_close(&sender->fd);
    }
    stream_write(sender->stream, piece, (size_t)got);
    return true;
}

static void on_room(void *owner)
{
    struct sender *sender = owner;
    struct error err;
    if (sender->fd < 0)
        return;
    while (sender->fd >= 0) {
        if (stream_congested(sender->stream))
            return;
        if (!send_piece(sender, &err)) {
            stream_fail(sender->stream, &err);
            on_close(sender, NULL, &err);
            return;
        }
    }
    if (sender->ending == SENDER_AWAIT_PEER) {
        stream_end(sender->stream);
    } else {
        stream_close(sender->stream, NULL);
        on_close(sender, NULL, NULL);
    }
}

struct sender *sender_start(const struct download *download, int fd, struct stream *stream,
                            enum sender_ending ending, sender_done_fn *done, void *owner)
{
    static const struct stream_ops OPS = {.on_drain = on_room, .on_close = on_close, .bulk = true};

    struct sender *sender = NEW(struct sender);
    *sender = (struct sender){
        .stream = stream,
        .fd = fd,
        .remaining = download->size,
        .hash = crypto_sha256_start(),
        .expected = download->sha256,
        .ending = ending,
        .done = done,
        .owner = owner,
    };
    stream_accept(stream, &OPS, sender);
    timer_init(&sender->start, link_loop(download->downloads->guest), on_room, sender);
    timer_start(&sender->start, 0);
    return sender;
}
