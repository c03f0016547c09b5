#include "guest-desktop/agent/duct.h"

#include "common/buffer.h"

#include <errno.h>
#include <unistd.h>

/* The most that an unprivileged program can make a pipe hold. */
#define COLLECT_MAX ((size_t)1024 * 1024)

struct duct {
    int fd;
    uv_poll_t handle;
    struct buffer unwritten;
    bool paused, ended;
    const struct duct_ops *ops;
    void *owner;
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void duct_watch(struct duct *duct)
{
    int events = (duct->paused || duct->ended ? 0 : UV_READABLE) |
                 (duct->unwritten.length > 0 ? UV_WRITABLE : 0);
    if (duct->fd >= 0)
        uv_poll_start(&duct->handle, events, on_poll);
}

/* Returns how much it read. */
static size_t duct_read(struct duct *duct)
{
    if (duct->ended)
        return 0;
    uint8_t data[DUCT_READ_MAX];
    ssize_t got = TEMP_FAILURE_RETRY(read(duct->fd, data, sizeof(data)));
    if (got > 0) {
        duct->ops->on_data(duct->owner, data, (size_t)got);
        return (size_t)got;
    }
    if (got == 0 || errno != EAGAIN) {
        duct->ended = true;
        if (duct->ops->on_end)
            duct->ops->on_end(duct->owner);
    }
    return 0;
}

static bool duct_flush(struct duct *duct)
{
    struct buffer *unwritten = &duct->unwritten;
    ssize_t written = TEMP_FAILURE_RETRY(write(duct->fd, unwritten->data, unwritten->length));
    if (written >= 0)
        buffer_consume(unwritten, (size_t)written);
    else if (errno != EAGAIN || duct->ended)
        buffer_clear(unwritten); /* Nobody will ever read it. */
    return unwritten->length == 0;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct duct *duct = poll->data;
    if (duct->unwritten.length > 0 && duct_flush(duct) && duct->ops->on_drain)
        duct->ops->on_drain(duct->owner);
    if (!duct->paused)
        duct_read(duct);
    duct_watch(duct);
}

struct duct *duct_new(uv_loop_t *loop, int fd, const struct duct_ops *ops, void *owner)
{
    struct duct *duct = NEW(struct duct);
    *duct = (struct duct){.fd = fd, .ops = ops, .owner = owner};
    if (uv_poll_init(loop, &duct->handle, fd) < 0)
        abort(); /* Every caller has just made the descriptor, of a kind that can be polled. */
    duct->handle.data = duct;
    duct_watch(duct);
    return duct;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

/* The memory lasts to the end of the loop's turn, which is what lets callbacks do this. */
void duct_free(struct duct *duct)
{
    if (!duct)
        return;
    uv_close((uv_handle_t *)&duct->handle, on_closed);
    fd_close(&duct->fd);
    buffer_free(&duct->unwritten);
    duct->ended = true;
}

int duct_fd(const struct duct *duct)
{
    return duct->fd;
}

bool duct_write(struct duct *duct, const void *data, size_t size)
{
    bool waiting = duct->unwritten.length > 0;
    buffer_append(&duct->unwritten, data, size);
    if (!waiting && duct_flush(duct))
        return true;
    duct_watch(duct);
    return false;
}

void duct_set_paused(struct duct *duct, bool paused)
{
    if (!duct || duct->paused == paused)
        return;
    duct->paused = paused;
    duct_watch(duct);
}

void duct_collect(struct duct *duct)
{
    if (!duct)
        return;
    for (size_t total = 0, got = 1; got > 0 && total < COLLECT_MAX; total += got)
        got = duct_read(duct);
    duct_watch(duct);
}
