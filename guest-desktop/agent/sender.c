#include "guest-desktop/agent/sender.h"

#include "common/limits.h"
#include "guest-desktop/agent/task.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define CHUNK_SIZE (256 * KIB)

struct sender {
    uv_loop_t *loop;
    struct stream *stream; /* NULL once closed */
    int fd;
    uint64_t size, sent;
    void (*on_done)(void *owner);
    void *owner;

    bool reading;
    ssize_t got; /* or minus errno */
    uint8_t chunk[CHUNK_SIZE];
};

static void sender_advance(void *owner);

static void read_chunk(void *owner)
{
    struct sender *sender = owner;
    size_t wanted = MIN(CHUNK_SIZE, sender->size - sender->sent);
    ssize_t got = TEMP_FAILURE_RETRY(read(sender->fd, sender->chunk, wanted));
    sender->got = got < 0 ? -errno : got;
}

static void on_chunk(void *owner)
{
    struct sender *sender = owner;
    sender->reading = false;
    if (sender->got < 0) {
        stream_fail(STEAL(sender->stream), ERROR(ERROR_GUEST_FAILED, "cannot read the file: %s",
                                                 strerror((int)-sender->got)));
    } else if (sender->got == 0) {
        stream_fail(STEAL(sender->stream),
                    ERROR(ERROR_CONFLICT, "the file became shorter while it was read"));
    } else if (sender->stream) {
        stream_write(sender->stream, sender->chunk, (size_t)sender->got);
        sender->sent += (size_t)sender->got;
    }
    sender_advance(sender);
}

static void sender_advance(void *owner)
{
    struct sender *sender = owner;
    if (sender->reading)
        return;
    if (sender->stream && sender->sent < sender->size) {
        sender->reading = !stream_congested(sender->stream);
        if (sender->reading)
            task_run(sender->loop, &account_root, read_chunk, on_chunk, sender);
        return;
    }
    stream_close(sender->stream, json_pack("{s:I}", "size", (json_int_t)sender->sent));
    fd_close(&sender->fd);
    if (sender->on_done)
        sender->on_done(sender->owner);
    free(sender);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct sender *sender = owner;
    sender->stream = NULL;
    sender_advance(sender);
}

void sender_start(uv_loop_t *loop, struct stream *stream, int fd, uint64_t size,
                  void (*on_done)(void *owner), void *owner)
{
    static const struct stream_ops OPS = {
        .on_drain = sender_advance,
        .on_close = on_close,
        .bulk = true,
    };
    struct sender *sender = NEW(struct sender);
    sender->loop = loop;
    sender->stream = stream;
    sender->fd = fd;
    sender->size = size;
    sender->on_done = on_done;
    sender->owner = owner;
    stream_accept(stream, &OPS, sender);
    sender_advance(sender);
}
