#include "server/worker/screen/vnc.h"

#include "common/json.h"
#include "common/thread_pool.h"
#include "common/timer.h"
#include "server/worker/screen/rfb_clipboard.h"
#include "server/worker/screen/rfb_screen.h"

#include <unistd.h>

/* Viewers take turns at a single job on another thread, and the loop touches the library only
 * between jobs, so there are no locks. The loop always drains a job's output, so no job waits for a
 * viewer; one that has stopped reading just gets no more turns. */
#define READ_SIZE (64 * KIB)
/* What may wait for a viewer's next turn. */
#define PENDING_MESSAGES_MAX (32 * KIB)
#define PENDING_OUTPUT_MAX (4 * LIMIT_CLIPBOARD)

struct vnc_viewer {
    struct vnc *vnc;
    struct stream *stream; /* NULL once closed; the rest goes when no job or callback needs it */
    void *owner;
    TAILQ_ENTRY(vnc_viewer) in_vnc;

    struct buffer input;
    struct rfb_reader reader;
    struct rfb_work pending;
    bool hidden;
    bool stale;   /* there may be something new to show */
    bool waiting; /* for an update, as of its last turn */

    struct rfb_client *client;
    int fd;
    uv_poll_t *poll;
};

struct vnc {
    uv_loop_t *loop;
    struct mirror *mirror; /* NULL after vnc_free() */
    struct mirror_listener listener;
    const struct vnc_ops *ops;
    TAILQ_HEAD(, vnc_viewer) viewers; /* in the order of their next turns */
    int open_viewers;
    struct rfb_screen *screen;
    bool new_shape;
    struct timer turn;

    struct vnc_viewer *running;
    struct rfb_work work;
    bool job_succeeded;
};

static void work_free(struct rfb_work *work)
{
    buffer_free(&work->messages);
    buffer_free(&work->output);
    work->message_count = 0;
}

static void vnc_wake(struct vnc *vnc)
{
    timer_start(&vnc->turn, 0);
}

void vnc_viewer_close(struct vnc_viewer *viewer, const struct error *why)
{
    struct vnc *vnc = viewer->vnc;
    if (!viewer->stream)
        return;
    if (why)
        stream_fail(STEAL(viewer->stream), why);
    else
        stream_close(STEAL(viewer->stream), NULL);
    /* This also ends a job's write at once. */
    handle_free(STEAL(viewer->poll));
    fd_close(&viewer->fd);
    if (--vnc->open_viewers == 0)
        mirror_unlisten(vnc->mirror, &vnc->listener);
    vnc_wake(vnc);
}

/* Closes a viewer without its owner having asked, and so tells the owner. */
static void viewer_drop(struct vnc_viewer *viewer, const struct error *why)
{
    if (!viewer->stream)
        return;
    vnc_viewer_close(viewer, why);
    viewer->vnc->ops->on_gone(viewer->owner);
}

static void viewer_free(struct vnc_viewer *viewer)
{
    TAILQ_REMOVE(&viewer->vnc->viewers, viewer, in_vnc);
    rfb_client_free(viewer->client);
    buffer_free(&viewer->input);
    work_free(&viewer->pending);
    free(viewer);
}

/* Turns */

static void viewer_drain(struct vnc_viewer *viewer)
{
    SCRATCH uint8_t bytes[READ_SIZE];
    for (ssize_t got; viewer->stream && (got = read(viewer->fd, bytes, sizeof(bytes))) > 0;)
        stream_write(viewer->stream, bytes, (size_t)got);
}

static void on_output(uv_poll_t *poll, int status, int events)
{
    viewer_drain(poll->data);
}

static void job_run(void *owner)
{
    struct vnc *vnc = owner;
    vnc->job_succeeded = rfb_client_run(vnc->running->client, &vnc->work);
}

static void on_turn(void *owner);

static void on_job_done(void *owner)
{
    struct vnc *vnc = owner;
    struct vnc_viewer *viewer = STEAL(vnc->running);
    work_free(&vnc->work);
    viewer->waiting = rfb_client_waiting(viewer->client);
    viewer_drain(viewer);
    if (!vnc->job_succeeded)
        viewer_drop(viewer, ERROR(ERROR_BAD_REQUEST, "cannot encode the screen for this viewer"));
    on_turn(vnc);
}

static bool viewer_connect(struct vnc_viewer *viewer, struct error *err)
{
    struct vnc *vnc = viewer->vnc;
    if (!vnc->screen)
        vnc->screen = rfb_screen_new(mirror_picture(vnc->mirror), mirror_cursor(vnc->mirror));
    viewer->client = rfb_client_new(vnc->screen, &viewer->fd, err);
    if (!viewer->client)
        return false;
    viewer->poll = NEW(uv_poll_t);
    uv_poll_init(vnc->loop, viewer->poll, viewer->fd);
    viewer->poll->data = viewer;
    uv_poll_start(viewer->poll, UV_READABLE, on_output);
    return true;
}

static bool viewer_wants_turn(const struct vnc_viewer *viewer)
{
    return viewer->stream && !stream_congested(viewer->stream) &&
           (!viewer->client || viewer->pending.message_count > 0 ||
            viewer->pending.output.length > 0 || (viewer->stale && viewer->waiting));
}

static void viewer_take_turn(struct vnc_viewer *viewer)
{
    struct vnc *vnc = viewer->vnc;
    TAILQ_REMOVE(&vnc->viewers, viewer, in_vnc);
    TAILQ_INSERT_TAIL(&vnc->viewers, viewer, in_vnc);
    if (vnc->screen && vnc->new_shape)
        rfb_screen_note_cursor_shape(vnc->screen);
    vnc->new_shape = false;

    struct error err;
    if ((!viewer->client && !viewer_connect(viewer, &err)) ||
        !rfb_client_prepare(viewer->client, viewer->fd, &viewer->pending, viewer->hidden, &err)) {
        viewer_drop(viewer, &err);
        return;
    }
    vnc->running = viewer;
    vnc->work = viewer->pending;
    viewer->pending = (struct rfb_work){0};
    viewer->stale = false;
    background_run(vnc->loop, job_run, on_job_done, vnc);
}

/* All freeing happens here, where no job and no callback is under way. */
static void on_turn(void *owner)
{
    struct vnc *vnc = owner;
    if (vnc->running)
        return;
    struct vnc_viewer *viewer;
    TAILQ_FOREACH_SAFE(viewer, &vnc->viewers, in_vnc)
        if (!viewer->stream)
            viewer_free(viewer);
    if (vnc->open_viewers == 0)
        rfb_screen_free(STEAL(vnc->screen));
    if (!vnc->mirror) {
        timer_free(&vnc->turn);
        free(vnc);
        return;
    }
    TAILQ_FOREACH(viewer, &vnc->viewers, in_vnc)
        if (viewer_wants_turn(viewer))
            break;
    if (viewer)
        viewer_take_turn(viewer);
}

/* What viewers send */

static bool viewer_take_clipboard(struct vnc_viewer *viewer, const struct rfb_event *event,
                                  struct error *err)
{
    json_auto_t *text = NULL;
    if (!rfb_clipboard_read(event, &text, &viewer->pending.output, err))
        return false;
    if (text)
        viewer->vnc->ops->on_clipboard(viewer->owner, json_string_value(text),
                                       json_string_length(text));
    return true;
}

static bool viewer_take_event(struct vnc_viewer *viewer, const struct rfb_event *event,
                              struct error *err)
{
    const struct vnc_ops *ops = viewer->vnc->ops;
    const struct picture *picture = mirror_picture(viewer->vnc->mirror);
    switch (event->type) {
    case RFB_EVENT_NONE:
        break;
    case RFB_EVENT_FORWARD:
        viewer->pending.message_count++;
        break;
    case RFB_EVENT_KEY:
        ops->on_key(viewer->owner, event->keysym, event->down);
        break;
    case RFB_EVENT_POINTER:
        ops->on_pointer(viewer->owner, MIN(event->x, picture->width - 1),
                        MIN(event->y, picture->height - 1), event->buttons);
        break;
    case RFB_EVENT_CLIPBOARD:
        return viewer_take_clipboard(viewer, event, err);
    }
    return true;
}

static bool viewer_within_limits(const struct vnc_viewer *viewer, struct error *err)
{
    return (viewer->pending.messages.length <= PENDING_MESSAGES_MAX &&
            viewer->pending.output.length <= PENDING_OUTPUT_MAX) ||
           error_set(err, ERROR_RATE_LIMITED, "it asks for much more than it reads");
}

static bool viewer_read(struct vnc_viewer *viewer, struct reader *input, struct error *err)
{
    while (viewer->stream) {
        struct rfb_event event;
        bool had_extended = viewer->reader.extended_clipboard;
        enum parse_status status =
            rfb_read(&viewer->reader, input, &event, &viewer->pending.messages, err);
        if (status != PARSE_DONE)
            return status == PARSE_NEED_MORE;
        if (viewer->reader.extended_clipboard && !had_extended)
            rfb_clipboard_write_capabilities(&viewer->pending.output);
        if (!viewer_take_event(viewer, &event, err) || !viewer_within_limits(viewer, err))
            return false;
    }
    return true;
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct vnc_viewer *viewer = owner;
    /* What is left over is part of one message, whose length the reader has checked. */
    buffer_append(&viewer->input, data, size);
    struct reader input = reader_of(viewer->input.data, viewer->input.length);
    struct error err;
    if (!viewer_read(viewer, &input, &err)) {
        error_prefix(&err, "the viewer was disconnected");
        viewer_drop(viewer, &err);
    }
    buffer_consume(&viewer->input, viewer->input.length - input.remaining);
    vnc_wake(viewer->vnc);
}

static void on_drain(void *owner)
{
    const struct vnc_viewer *viewer = owner;
    vnc_wake(viewer->vnc);
}

static void on_end(void *owner)
{
    viewer_drop(owner, NULL);
}

/* Closing a stream that the peer has closed does nothing. */
static void on_close(void *owner, json_t *result, const struct error *err)
{
    viewer_drop(owner, NULL);
}

/* The owner's side */

static void on_frame(void *owner, const struct mirror_change *change)
{
    struct vnc *vnc = owner;
    struct vnc_viewer *viewer;
    TAILQ_FOREACH(viewer, &vnc->viewers, in_vnc)
        viewer->stale |= !viewer->hidden;
    vnc->new_shape |= change->shape;
    vnc_wake(vnc);
}

struct vnc *vnc_new(uv_loop_t *loop, struct mirror *mirror, const struct vnc_ops *ops)
{
    struct vnc *vnc = NEW(struct vnc);
    *vnc = (struct vnc){
        .loop = loop,
        .mirror = mirror,
        .listener = {.on_frame = on_frame, .owner = vnc, .eager = true},
        .ops = ops,
    };
    TAILQ_INIT(&vnc->viewers);
    timer_init(&vnc->turn, loop, on_turn, vnc);
    return vnc;
}

void vnc_free(struct vnc *vnc)
{
    if (!vnc)
        return;
    struct vnc_viewer *viewer;
    TAILQ_FOREACH(viewer, &vnc->viewers, in_vnc)
        vnc_viewer_close(viewer, NULL);
    vnc->mirror = NULL;
    vnc_wake(vnc);
}

struct vnc_viewer *vnc_add_viewer(struct vnc *vnc, struct stream *stream, void *owner)
{
    static const struct stream_ops OPS = {
        .on_data = on_data,
        .on_drain = on_drain,
        .on_end = on_end,
        .on_close = on_close,
        .bulk = true,
    };
    struct vnc_viewer *viewer = NEW(struct vnc_viewer);
    *viewer = (struct vnc_viewer){.vnc = vnc, .stream = stream, .owner = owner, .fd = -1};
    TAILQ_INSERT_TAIL(&vnc->viewers, viewer, in_vnc);
    if (vnc->open_viewers++ == 0)
        mirror_listen(vnc->mirror, &vnc->listener);
    stream_accept(stream, &OPS, viewer);
    vnc_wake(vnc);
    return viewer;
}

void vnc_viewer_set_hidden(struct vnc_viewer *viewer, bool hidden)
{
    viewer->hidden = hidden;
    viewer->stale = true;
    vnc_wake(viewer->vnc);
}

void vnc_viewer_send_clipboard(struct vnc_viewer *viewer, const char *text, size_t length)
{
    /* Skip a viewer that is far behind, or still in its handshake. */
    if (viewer->reader.phase != RFB_PHASE_MESSAGES || length > LIMIT_CLIPBOARD ||
        viewer->pending.output.length > LIMIT_CLIPBOARD)
        return;
    rfb_clipboard_write_text(&viewer->pending.output, viewer->reader.extended_clipboard, text,
                             length);
    vnc_wake(viewer->vnc);
}
