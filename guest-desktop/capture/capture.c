#include "guest-desktop/capture/capture.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/reader.h"
#include "common/timer.h"
#include "guest-desktop/capture/activity.h"
#include "guest-desktop/capture/delta.h"

#define REQUEST_SIZE 5
/* After a frame the capture rests for twice as long as that took, so that a video cannot claim more
 * than a third of one processor, however slow. A sync does not wait. */
#define REST_FACTOR 2
#define REST_MIN_MS 2
#define REST_MAX_MS 500

struct request {
    uint32_t token;
    bool sync, probe;
};

struct capture {
    uv_loop_t *loop;
    struct stream *stream; /* NULL once it has closed */
    uv_poll_t *poll;
    struct timer rest;
    struct request request;
    bool requested, working;
    int64_t started_ms;

    /* The job's alone, while `working`. */
    uv_work_t job;
    struct request answering;
    char *display;
    struct grabber *grabber;
    struct delta delta;
    bool failed;
    struct error err;
};

static void capture_advance(struct capture *capture);

static void capture_free(struct capture *capture)
{
    handle_free(capture->poll);
    timer_free(&capture->rest);
    grabber_close(capture->grabber);
    delta_free(&capture->delta);
    free(capture->display);
    free(capture);
}

/* A job under way finishes the freeing. */
static void capture_stop(struct capture *capture, const struct error *why)
{
    stream_fail(STEAL(capture->stream), why);
    if (!capture->working)
        capture_free(capture);
}

static void job_run(uv_work_t *job)
{
    struct capture *capture = job->data;
    /* First, so that whatever a program drew before it came to rest is in the grab. */
    bool active = capture->answering.probe && activity_found();
    struct grab grab;
    if (!capture->grabber)
        capture->grabber = grabber_open(capture->display, &capture->err);
    capture->failed = !capture->grabber || !grabber_grab(capture->grabber, &grab, &capture->err);
    if (!capture->failed && (delta_add(&capture->delta, &grab) || capture->answering.sync))
        delta_end(&capture->delta, &grab, capture->answering.token, active);
}

/* Feeds the frame to the link at the link's pace, rather than have it all copied to a queue. */
static void capture_send(struct capture *capture)
{
    struct buffer *messages = &capture->delta.messages;
    while (messages->length > 0) {
        if (stream_congested(capture->stream))
            return;
        struct reader reader = reader_of(messages->data, messages->length);
        size_t size = reader_u32(&reader);
        stream_send(capture->stream, reader.data, size);
        buffer_consume(messages, sizeof(uint32_t) + size);
    }
    int64_t rest = REST_FACTOR * (clock_monotonic_ms() - capture->started_ms);
    timer_start(&capture->rest, (uint64_t)MIN(MAX(rest, REST_MIN_MS), REST_MAX_MS));
    capture_advance(capture);
}

static void on_job_done(uv_work_t *job, int status)
{
    struct capture *capture = job->data;
    capture->working = false;
    if (!capture->stream || capture->failed) {
        capture_stop(capture, &capture->err);
        return;
    }
    if (capture->delta.messages.length > 0 && capture->answering.token == capture->request.token)
        capture->requested = false;
    capture_send(capture);
}

static void on_x_readable(uv_poll_t *poll, int status, int events)
{
    capture_advance(poll->data);
}

/* Starts a job if one is due, or else waits for what would make it so. */
static void capture_advance(struct capture *capture)
{
    if (capture->poll)
        uv_poll_stop(capture->poll);
    if (capture->working || capture->delta.messages.length > 0 || !capture->requested ||
        (!capture->request.sync && timer_running(&capture->rest)))
        return;

    if (capture->request.sync || !capture->grabber || grabber_poll(capture->grabber)) {
        capture->working = true;
        capture->answering = capture->request;
        capture->started_ms = clock_monotonic_ms();
        uv_queue_work(capture->loop, &capture->job, job_run, on_job_done);
        return;
    }
    if (!capture->poll) {
        capture->poll = NEW(uv_poll_t);
        uv_poll_init(capture->loop, capture->poll, grabber_fd(capture->grabber));
        capture->poll->data = capture;
    }
    uv_poll_start(capture->poll, UV_READABLE, on_x_readable);
}

static void on_rested(void *owner)
{
    capture_advance(owner);
}

static void on_request(void *owner, const uint8_t *data, size_t size)
{
    struct capture *capture = owner;
    struct reader reader = reader_of(data, size);
    uint8_t type = reader_u8(&reader);
    uint32_t token = reader_u32(&reader);
    if (!reader_finished(&reader) || type < SCREEN_WATCH || type > SCREEN_PROBE) {
        capture_stop(capture, ERROR(ERROR_BAD_REQUEST, "a screen request is malformed"));
        return;
    }
    bool probe = type == SCREEN_PROBE || (capture->requested && capture->request.probe);
    capture->request = (struct request){token, type != SCREEN_WATCH, probe};
    capture->requested = true;
    capture_advance(capture);
}

static void on_drain(void *owner)
{
    struct capture *capture = owner;
    if (!capture->working && capture->delta.messages.length > 0)
        capture_send(capture);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct capture *capture = owner;
    capture->stream = NULL;
    capture_stop(capture, err);
}

void capture_start(uv_loop_t *loop, struct stream *stream, const json_t *head, const char *display)
{
    static const struct stream_ops ops = {
        .on_message = on_request,
        .message_limit = REQUEST_SIZE,
        .on_drain = on_drain,
        .on_close = on_close,
    };
    if (json_get_integer(head, "version", 0) != SCREEN_VERSION) {
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED,
                                  "this guest speaks version %d of the screen stream; "
                                  "run \"deskbox image build\"",
                                  SCREEN_VERSION));
        return;
    }
    struct capture *capture = NEW(struct capture);
    *capture = (struct capture){
        .loop = loop,
        .stream = stream,
        .job.data = capture,
        .display = xstrdup(display),
    };
    timer_init(&capture->rest, loop, on_rested, capture);
    stream_accept(stream, &ops, capture);
}
