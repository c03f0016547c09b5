#include "guest-desktop/agent/pipe.h"

#include "common/buffer.h"

#include <errno.h>
#include <unistd.h>

/* The most that an unprivileged program can make a pipe hold. */
#define COLLECT_MAX ((size_t)1024 * 1024)

struct pipe {
    int fd;
    uv_poll_t handle;
    struct buffer unwritten;
    bool paused, ended, broken;
    const struct pipe_ops *ops;
    void *owner;
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void pipe_watch(struct pipe *pipe)
{
    int events = (pipe->paused || pipe->ended ? 0 : UV_READABLE) |
                 (pipe->unwritten.length > 0 ? UV_WRITABLE : 0);
    if (pipe->fd >= 0)
        uv_poll_start(&pipe->handle, events, on_poll);
}

/* Returns how much it read. */
static size_t pipe_read(struct pipe *pipe)
{
    if (pipe->ended)
        return 0;
    uint8_t data[PIPE_READ_MAX];
    ssize_t got = TEMP_FAILURE_RETRY(read(pipe->fd, data, sizeof(data)));
    if (got > 0) {
        pipe->ops->on_data(pipe->owner, data, (size_t)got);
        return (size_t)got;
    }
    if (got == 0 || errno != EAGAIN) {
        pipe->ended = true;
        if (pipe->ops->on_end)
            pipe->ops->on_end(pipe->owner);
    }
    return 0;
}

static bool pipe_flush(struct pipe *pipe)
{
    struct buffer *unwritten = &pipe->unwritten;
    ssize_t written = TEMP_FAILURE_RETRY(write(pipe->fd, unwritten->data, unwritten->length));
    if (written >= 0) {
        buffer_consume(unwritten, (size_t)written);
    } else if (errno != EAGAIN || pipe->ended) {
        buffer_clear(unwritten); /* Nobody will ever read it. */
        pipe->broken = true;
    }
    return unwritten->length == 0;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct pipe *pipe = poll->data;
    if (pipe->unwritten.length > 0 && pipe_flush(pipe) && pipe->ops->on_drain)
        pipe->ops->on_drain(pipe->owner);
    if (!pipe->paused)
        pipe_read(pipe);
    pipe_watch(pipe);
}

struct pipe *pipe_new(uv_loop_t *loop, int fd, const struct pipe_ops *ops, void *owner)
{
    struct pipe *pipe = NEW(struct pipe);
    *pipe = (struct pipe){.fd = fd, .ops = ops, .owner = owner};
    if (uv_poll_init(loop, &pipe->handle, fd) < 0)
        abort(); /* Every caller has just made the descriptor, of a kind that can be polled. */
    pipe->handle.data = pipe;
    pipe_watch(pipe);
    return pipe;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

/* The memory is freed only at the end of the loop's turn, so a callback may call this. */
void pipe_free(struct pipe *pipe)
{
    if (!pipe)
        return;
    uv_close((uv_handle_t *)&pipe->handle, on_closed);
    fd_close(&pipe->fd);
    buffer_free(&pipe->unwritten);
    pipe->ended = true;
}

int pipe_fd(const struct pipe *pipe)
{
    return pipe->fd;
}

bool pipe_write(struct pipe *pipe, const void *data, size_t size)
{
    bool waiting = pipe->unwritten.length > 0;
    buffer_append(&pipe->unwritten, data, size);
    if (!waiting && pipe_flush(pipe))
        return true;
    pipe_watch(pipe);
    return false;
}

bool pipe_ended(const struct pipe *pipe)
{
    return !pipe || pipe->ended;
}

bool pipe_broken(const struct pipe *pipe)
{
    return pipe->broken;
}

size_t pipe_queued(const struct pipe *pipe)
{
    return pipe->unwritten.length;
}

void pipe_set_paused(struct pipe *pipe, bool paused)
{
    if (!pipe || pipe->paused == paused)
        return;
    pipe->paused = paused;
    pipe_watch(pipe);
}

void pipe_collect(struct pipe *pipe)
{
    if (!pipe)
        return;
    for (size_t total = 0, got = 1; got > 0 && total < COLLECT_MAX; total += got)
        got = pipe_read(pipe);
    pipe_watch(pipe);
}
