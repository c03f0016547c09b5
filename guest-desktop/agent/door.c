#include "guest-desktop/agent/door.h"

#include "common/log.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define POLL_MS 10

static void on_open(void *owner, struct stream *stream, json_t *head)
{
    struct door *door = owner;
    door->ops->on_open(door->owner, stream, head);
}

static void on_down(void *owner, const struct error *err)
{
    struct door *door = owner;
    log_debug("%s", err->message);
    link_free(STEAL(door->link));
    door->ops->on_change(door->owner);
    if (door->path)
        timer_start(&door->timer, 0);
    else
        uv_stop(door->timer.handle->loop);
}

/* The files of a snapshot can be read without its memory only if they are on its disk. */
static void on_hold(void *owner)
{
    const struct door *door = owner;
    if (door->path)
        sync();
}

/* While the host is away, a port reads as ended and polls as hung up, and nothing but a second look
 * tells that it is back. So the door looks until a dialler has spoken. */
static void door_look(void *owner)
{
    static const struct link_ops OPS = {on_open, on_down, on_hold};
    struct door *door = owner;
    if (door->fd < 0)
        door->fd = open(door->path, O_RDWR | O_NONBLOCK | O_CLOEXEC);

    struct pollfd port = {.fd = door->fd, .events = POLLIN};
    if (poll(&port, 1, 0) <= 0 || (door->path && port.revents != POLLIN)) {
        timer_start(&door->timer, POLL_MS);
        return;
    }
    /* The link gets a copy: closing a port throws away what is on its way. */
    door->link = link_new(door->timer.handle->loop, fcntl(door->fd, F_DUPFD_CLOEXEC, 0),
                          LINK_ANSWERER, &OPS, door);
    door->ops->on_change(door->owner);
}

void door_start(struct door *door, uv_loop_t *loop)
{
    timer_init(&door->timer, loop, door_look, door);
    timer_start(&door->timer, 0);
}
