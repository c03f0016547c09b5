/* Sends an export while it is being made. A thread writes it to a file, which the answer follows at
 * the client's pace, so a slow client holds no thread. */
#include "common/log.h"
#include "recorder/store/catalog.h"
#include "recorder/store/store.h"
#include "server/daemon/http/route.h"
#include "server/daemon/replays/export.h"
#include "server/daemon/replays/routes.h"
#include "server/daemon/replays/task.h"

#include <sys/stat.h>
#include <unistd.h>

/* An export that ends within this time is answered with its length, or with its error. */
#define FIRST_POLL_MS 500
#define POLL_MS 100
#define PIECE (256 * KIB)

struct sending {
    struct request *request;
    struct replay_task *task; /* NULL once the work is over */
    const struct export_format *format;
    int fd;
    unsigned free_disk_percent;
    struct timer poll;
    uint64_t sent;
    bool started, has_left, failed;
};

static void sending_free(struct sending *sending)
{
    timer_free(&sending->poll);
    fd_close(&sending->fd);
    free(sending);
}

static void name_file(const struct sending *sending)
{
    AUTO_FREE char *name =
        xasprintf("%s.%s", request_part(sending->request, "id"), sending->format->name);
    respond_as_attachment(sending->request, name);
}

static void send_more(void *owner)
{
    struct sending *sending = owner;
    struct request *request = sending->request;
    AUTO_FREE uint8_t *piece = xmalloc(PIECE);
    ssize_t size = 0;
    while (!sending->has_left && !sending->failed && !respond_congested(request) &&
           (size = pread(sending->fd, piece, PIECE, (off_t)sending->sent)) > 0) {
        if (!sending->started) {
            name_file(sending);
            respond_start(request, 200, sending->format->content_type, -1);
            sending->started = true;
        }
        respond_write(request, piece, (size_t)size);
        sending->sent += (uint64_t)size;
    }
    bool is_cut = sending->has_left || sending->failed || size < 0;
    if (sending->task) {
        timer_start(&sending->poll, POLL_MS);
    } else if (is_cut || !respond_congested(request)) {
        respond_finish(request, !is_cut);
        sending_free(sending);
    }
}

static void on_leave(void *owner)
{
    struct sending *sending = owner;
    sending->has_left = true;
    if (sending->task)
        sending->task->abandoned = true;
    else
        send_more(sending);
}

static bool make_export(struct replay_task *task, struct error *err)
{
    const struct sending *sending = task->owner;
    struct replay replay;
    AUTO_CLOSE int source =
        replay_store_find(task->store, task->index, task->project, task->id, true, &replay, err);
    json_auto_t *description =
        source >= 0 ? replay_store_describe(task->store, task->index, &replay) : NULL;
    return description && export_run(sending->format, task->store, source, sending->fd, description,
                                     sending->free_disk_percent, &task->abandoned, err);
}

static void on_made(void *owner, const struct error *err)
{
    struct sending *sending = owner;
    struct stat file = {0};
    sending->task = NULL;
    timer_stop(&sending->poll);
    if (sending->started) {
        if (err && !sending->has_left)
            log_warning("the export of %s is cut short: %s", request_part(sending->request, "id"),
                        err->message);
        sending->failed = err != NULL;
        send_more(sending);
        return;
    }
    if (err) {
        respond_error(sending->request, err);
    } else {
        fstat(sending->fd, &file);
        name_file(sending);
        respond_file(sending->request, sending->format->content_type, fd_steal(&sending->fd),
                     (uint64_t)file.st_size);
    }
    sending_free(sending);
}

void export_route(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_drain = send_more, .on_leave = on_leave};
    struct replays *replays = owner;
    struct error err;
    const struct export_format *format =
        export_format_named(request_query(request, "format"), &err);
    int fd = format ? export_create_file(replays->store, &err) : -1;
    if (fd < 0) {
        respond_error(request, &err);
        return;
    }
    struct sending *sending = NEW(struct sending);
    *sending = (struct sending){request,
                                replay_task_new(owner, request, LANE_SLOW, NEEDS_FILE, make_export),
                                format, fd, (unsigned)request_limits(request)->free_disk_percent};
    sending->task->on_done = on_made;
    sending->task->owner = sending;
    timer_init(&sending->poll, replays->loop, send_more, sending);
    timer_start(&sending->poll, FIRST_POLL_MS);
    request_watch(request, &OPS, sending);
    replay_task_submit(sending->task);
}
