#include "guest-desktop/agent/spool.h"

#include "common/json.h"
#include "common/text.h"
#include "guest-desktop/agent/pipe.h"
#include "guest-desktop/agent/sender.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define SPOOL "/var/spool/deskbox"
#define SENDING_MAX 4

struct spool {
    uv_loop_t *loop;
    const struct link_endpoint *endpoint;
    int folder;
    struct pipe *inotify;
    struct buffer events; /* one read at most: the rest wait in the kernel's queue */
    size_t sending;
    struct timer resume;
};

static void on_sent(void *owner)
{
    struct spool *spool = owner;
    spool->sending--;
    timer_start(&spool->resume, 0);
}

static void spool_send(struct spool *spool, const char *name, bool renamed)
{
    static const struct stream_ops UNTIL_SENDING = {0};
    if (name[0] == '.' || text_ends_with(name, ".crdownload"))
        return;
    AUTO_CLOSE int fd = openat(spool->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    /* Chromium reserves a name with an empty file, and renames the download over it. */
    if ((status.st_size == 0 && !renamed) || unlinkat(spool->folder, name, 0) < 0)
        return;

    json_t *head = json_pack("{s:s, s:o, s:I}", "op", "download", "file", json_lossy_text(name),
                             "size", (json_int_t)status.st_size);
    spool->sending++;
    sender_start(spool->loop, stream_open(spool->endpoint->link, head, &UNTIL_SENDING, NULL),
                 fd_steal(&fd), (uint64_t)status.st_size, on_sent, spool);
}

void spool_advance(struct spool *spool)
{
    struct buffer *events = &spool->events;
    while (events->length > 0 && spool->endpoint->link && spool->sending < SENDING_MAX) {
        struct inotify_event event;
        memcpy(&event, events->data, sizeof(event));
        if (event.len > 0)
            spool_send(spool, (const char *)events->data + sizeof(event), event.mask & IN_MOVED_TO);
        buffer_consume(events, sizeof(event) + event.len);
    }
    pipe_set_paused(spool->inotify, events->length > 0);
}

static void on_resume(void *owner)
{
    spool_advance(owner);
}

static void on_events(void *owner, const uint8_t *data, size_t size)
{
    struct spool *spool = owner;
    buffer_append(&spool->events, data, size);
    spool_advance(spool);
}

struct spool *spool_new(uv_loop_t *loop, const struct link_endpoint *endpoint, struct error *err)
{
    static const struct pipe_ops OPS = {.on_data = on_events};
    AUTO_CLOSE int folder = open(SPOOL, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int inotify = inotify_init1(IN_CLOEXEC);
    if (folder < 0 || inotify < 0 ||
        inotify_add_watch(inotify, SPOOL, IN_CLOSE_WRITE | IN_MOVED_TO) < 0) {
        error_errno(err, "cannot watch " SPOOL);
        return NULL;
    }
    struct spool *spool = NEW(struct spool);
    *spool = (struct spool){
        .loop = loop,
        .endpoint = endpoint,
        .folder = fd_steal(&folder),
        .inotify = pipe_new(loop, fd_steal(&inotify), &OPS, spool),
    };
    timer_init(&spool->resume, loop, on_resume, spool);
    return spool;
}
