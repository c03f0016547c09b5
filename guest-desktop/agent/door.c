#include "guest-desktop/agent/door.h"

#include "common/log.h"

#include <fcntl.h>
#include <poll.h>

#define POLL_MS 10

static void door_forget(struct door *door)
{
    link_free(STEAL(door->link));
    door->ops->on_change(door->owner);
    timer_start(&door->timer, POLL_MS);
}

static void on_open(void *owner, struct stream *stream, json_t *head)
{
    struct door *door = owner;
    door->ops->on_open(door->owner, stream, head);
}

static void on_down(void *owner, const struct error *err)
{
    struct door *door = owner;
    log_info("%s", err->message);
    door_forget(door);
    if (!door->path)
        uv_stop(door->timer.handle->loop);
}

/* While the host is away, a port reads as ended and polls as hung up, and nothing but a second look
 * tells that it is back. So the door looks until a dialler has spoken. */
static void door_look(struct door *door)
{
    static const struct link_ops ops = {.on_open = on_open, .on_down = on_down};
    if (door->fd < 0)
        door->fd = open(door->path, O_RDWR | O_NONBLOCK | O_CLOEXEC);

    struct pollfd port = {.fd = door->fd, .events = POLLIN};
    if (poll(&port, 1, 0) <= 0 || (door->path && port.revents != POLLIN)) {
        timer_start(&door->timer, POLL_MS);
        return;
    }
    /* The link gets a copy: closing a port throws away what is on its way. */
    door->link = link_new(door->timer.handle->loop, fcntl(door->fd, F_DUPFD_CLOEXEC, 0),
                          LINK_ANSWERER, &ops, door);
    door->ops->on_change(door->owner);
}

static void on_timer(void *owner)
{
    struct door *door = owner;
    if (!door->link)
        door_look(door);
    else if (link_flush(door->link))
        door_forget(door);
    else
        timer_start(&door->timer, POLL_MS);
}

void door_start(struct door *door, uv_loop_t *loop)
{
    timer_init(&door->timer, loop, on_timer, door);
    timer_start(&door->timer, 0);
}

void door_park(struct door *door, struct stream *stream)
{
    stream_close(stream, NULL);
    on_timer(door);
}
