#include "common/pump.h"

#include "common/buffer.h"
#include "common/link_frame.h"
#include "common/timer.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

struct pump {
    struct stream *stream; /* NULL once the peer has closed it */
    int fd;
    uv_poll_t *poll;
    struct buffer unwritten; /* at most a window, because the stream is paused meanwhile */
    bool fd_ended, stream_ended;
    void (*on_done)(void *owner);
    void *owner;
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void pump_free(struct pump *pump)
{
    stream_close(pump->stream, NULL);
    handle_free(pump->poll);
    fd_close(&pump->fd);
    buffer_free(&pump->unwritten);
    if (pump->on_done)
        pump->on_done(pump->owner);
    free(pump);
}

/* Writes what it can, then waits for whatever is due next or ends the pump. */
static void pump_advance(void *owner)
{
    struct pump *pump = owner;
    struct buffer *unwritten = &pump->unwritten;
    if (unwritten->length > 0) {
        ssize_t written = write(pump->fd, unwritten->data, unwritten->length);
        if (written >= 0)
            buffer_consume(unwritten, (size_t)written);
        else if (errno != EAGAIN && errno != EINTR)
            buffer_clear(unwritten); /* The reader has gone, but its output is still passed on. */
    }

    bool flushed = unwritten->length == 0;
    if (flushed && (!pump->stream || (pump->stream_ended && pump->fd_ended))) {
        pump_free(pump);
        return;
    }
    if (flushed && pump->stream_ended)
        shutdown(pump->fd, SHUT_WR);
    if (pump->stream)
        (flushed ? stream_resume : stream_pause)(pump->stream);

    bool reading = pump->stream && !pump->fd_ended && !stream_congested(pump->stream);
    uv_poll_start(pump->poll, (reading ? UV_READABLE : 0) | (flushed ? 0 : UV_WRITABLE), on_poll);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct pump *pump = poll->data;
    if (pump->stream && !pump->fd_ended && (status < 0 || events & UV_READABLE)) {
        SCRATCH uint8_t data[LINK_DATA_MAX];
        ssize_t got = read(pump->fd, data, sizeof(data));
        if (got > 0) {
            stream_write(pump->stream, data, (size_t)got);
        } else if (got == 0) {
            pump->fd_ended = true;
            stream_end(pump->stream);
        } else if (errno != EAGAIN && errno != EINTR) {
            pump_free(pump);
            return;
        }
    }
    pump_advance(pump);
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct pump *pump = owner;
    buffer_append(&pump->unwritten, data, size);
    pump_advance(pump);
}

static void on_end(void *owner)
{
    struct pump *pump = owner;
    pump->stream_ended = true;
    pump_advance(pump);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct pump *pump = owner;
    pump->stream = NULL;
    if (err)
        buffer_clear(&pump->unwritten);
    pump_advance(pump);
}

void pump_start(uv_loop_t *loop, struct stream *stream, int fd, void (*on_done)(void *owner),
                void *owner)
{
    static const struct stream_ops OPS = {
        .on_data = on_data,
        .on_end = on_end,
        .on_drain = pump_advance,
        .on_close = on_close,
        .bulk = true,
    };
    struct pump *pump = NEW(struct pump);
    *pump = (struct pump){
        .stream = stream, .fd = fd, .poll = NEW(uv_poll_t), .on_done = on_done, .owner = owner};
    if (uv_poll_init(loop, pump->poll, fd) < 0) {
        free(STEAL(pump->poll));
        pump_free(pump);
        return;
    }
    pump->poll->data = pump;
    stream_accept(stream, &OPS, pump);
    pump_advance(pump);
}
