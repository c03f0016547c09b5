#include "server/worker/screen/mirror.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/timer.h"
#include "server/worker/screen/frame.h"
#include "server/worker/screen/sync_queue.h"

#include <malloc.h>
#include <string.h>

/* Less than a frame at 60 Hz, so that the guest has a request in hand when the next is drawn. */
#define EAGER_INTERVAL_MS 12
#define LAZY_INTERVAL_MS 100
/* Longer than a model takes between two steps. */
#define IDLE_MS 30000
/* Enough credit that a frame of the usual size never stops to wait for more. */
#define EXTRA_WINDOW (4 * MIB)

struct mirror {
    struct stream *stream;
    void (*on_fault)(void *owner, const struct error *err);
    void *owner;

    struct picture picture;
    struct cursor cursor;
    struct frame frame;
    bool shares_memory;
    struct framebuffer framebuffer;
    bool framebuffer_taken; /* and the guest has not been told */

    /* Requests are counted, and a token is the low half of the count. */
    uint64_t requested, answered;
    int64_t changed_ms;
    bool frozen;
    struct timer pace, idle;
    TAILQ_HEAD(, mirror_listener) listeners;
    struct sync_queue syncs;
};

static void mirror_send(struct mirror *mirror, enum screen_request type, uint64_t request)
{
    AUTO_BUFFER struct buffer message = {0};
    buffer_put_u8(&message, type);
    buffer_put_u32(&message, (uint32_t)request);
    stream_send(mirror->stream, message.data, message.length);
}

/* Tells the guest that it may reuse the shared framebuffer. It needs that only to answer a request,
 * so this goes with one and saves the guest a wake-up. */
static void mirror_return_framebuffer(struct mirror *mirror)
{
    if (mirror->framebuffer_taken)
        mirror_send(mirror, SCREEN_TAKEN, mirror->answered);
    mirror->framebuffer_taken = false;
}

static void mirror_request(struct mirror *mirror, enum screen_request type)
{
    mirror_return_framebuffer(mirror);
    mirror_send(mirror, type, ++mirror->requested);
    timer_stop(&mirror->pace);
}

static void on_pace(void *owner)
{
    mirror_request(owner, SCREEN_WATCH);
}

/* Asks for the next frame, once the last change is old enough. */
static void mirror_pace(struct mirror *mirror)
{
    if (!mirror->stream || mirror->frozen || mirror->answered != mirror->requested)
        return;
    int interval = LAZY_INTERVAL_MS;
    const struct mirror_listener *listener;
    TAILQ_FOREACH(listener, &mirror->listeners, in_mirror)
        if (listener->eager)
            interval = EAGER_INTERVAL_MS;
    int64_t left = mirror->changed_ms + interval - clock_monotonic_ms();
    timer_start(&mirror->pace, (uint64_t)MAX(left, 1));
}

/* Frames leave megabytes of spare heap behind them, here and in whatever encodes them. */
static void on_idle(void *owner)
{
    struct mirror *mirror = owner;
    if (mirror->frame.latest == 0)
        frame_free(&mirror->frame);
    framebuffer_drop_pages(&mirror->framebuffer);
    malloc_trim(0);
}

static void mirror_fault(struct mirror *mirror, struct error *err, const char *context)
{
    err->code = ERROR_GUEST_FAILED;
    error_prefix(err, "%s", context);
    mirror_detach(mirror);
    mirror->on_fault(mirror->owner, err);
}

/* A frame must answer a request that is still open, so the guest cannot flood the host. */
static bool mirror_take_token(struct mirror *mirror, uint32_t token, struct error *err)
{
    uint32_t ahead = token - (uint32_t)mirror->answered;
    if (ahead == 0 || ahead > mirror->requested - mirror->answered)
        return error_set(err, ERROR_GUEST_FAILED, "a frame was not asked for");
    mirror->answered += ahead;
    return true;
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct mirror *mirror = owner;
    struct error err;
    enum parse_status status =
        frame_add(&mirror->frame, &mirror->picture, &mirror->framebuffer, data, size, &err);
    if (status == PARSE_NEED_MORE)
        return;
    if (status == PARSE_ERROR || !mirror_take_token(mirror, mirror->frame.token, &err)) {
        mirror_fault(mirror, &err, "the guest broke the screen protocol");
        return;
    }

    /* Even an area that was redrawn the same costs a comparison, and so counts for the pace. */
    if (mirror->frame.area.width > 0) {
        mirror->changed_ms = clock_monotonic_ms();
        mirror->framebuffer_taken = true;
    }
    struct mirror_change change =
        frame_apply(&mirror->frame, &mirror->picture, &mirror->framebuffer, &mirror->cursor);
    if (change.pixels && !change.caret)
        timer_start(&mirror->idle, IDLE_MS);
    if (change.pixels || change.shape || change.moved) {
        mirror->changed_ms = clock_monotonic_ms();
        struct mirror_listener *listener;
        TAILQ_FOREACH_SAFE(listener, &mirror->listeners, in_mirror)
            listener->on_frame(listener->owner, &change);
    }
    if (mirror->answered != mirror->requested)
        mirror_return_framebuffer(mirror);
    mirror_pace(mirror);
    sync_queue_answer(&mirror->syncs, mirror->answered);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct mirror *mirror = owner;
    struct error why = err ? *err : *ERROR(ERROR_GUEST_FAILED, "it closed the stream");
    mirror->stream = NULL;
    mirror_fault(mirror, &why, "lost the guest's screen");
}

struct mirror *mirror_new(uv_loop_t *loop, int width, int height,
                          void (*on_fault)(void *owner, const struct error *err), void *owner)
{
    struct mirror *mirror = NEW(struct mirror);
    mirror->on_fault = on_fault;
    mirror->owner = owner;
    picture_resize(&mirror->picture, width, height);
    timer_init(&mirror->pace, loop, on_pace, mirror);
    timer_init(&mirror->idle, loop, on_idle, mirror);
    TAILQ_INIT(&mirror->listeners);
    sync_queue_init(&mirror->syncs, loop);
    return mirror;
}

void mirror_free(struct mirror *mirror)
{
    if (!mirror)
        return;
    mirror_detach(mirror);
    sync_queue_free(&mirror->syncs);
    timer_free(&mirror->pace);
    timer_free(&mirror->idle);
    picture_free(&mirror->picture);
    free(mirror);
}

void mirror_share_memory(struct mirror *mirror)
{
    mirror->shares_memory = true;
}

/* Each guest gets a shared framebuffer of its own. Without one, pixels come over the link. */
static bool mirror_offer_framebuffer(struct mirror *mirror, struct link *link)
{
    struct error err;
    AUTO_CLOSE int file = framebuffer_open(&mirror->framebuffer, &err);
    if (file >= 0)
        link_offer_fd(link, file);
    else
        log_error("%s", err.message);
    return file >= 0;
}

void mirror_attach(struct mirror *mirror, struct link *link)
{
    static const struct stream_ops OPS = {
        .on_message = on_message,
        .message_limit = SCREEN_MESSAGE_MAX,
        .on_close = on_close,
    };
    mirror_detach(mirror);
    json_t *head = json_pack("{ss si sb}", "op", "screen", "version", SCREEN_VERSION, "file",
                             mirror->shares_memory && mirror_offer_framebuffer(mirror, link));
    mirror->stream = stream_open(link, head, &OPS, mirror);
    stream_widen(mirror->stream, EXTRA_WINDOW);
    mirror_request(mirror, SCREEN_WATCH);
}

/* Ends the waiting syncs. They succeed if the mirror is frozen, and otherwise fail. */
static void mirror_stop_asking(struct mirror *mirror)
{
    timer_stop(&mirror->pace);
    sync_queue_cut_short(&mirror->syncs, mirror->frozen);
}

void mirror_detach(struct mirror *mirror)
{
    stream_close(STEAL(mirror->stream), NULL);
    frame_free(&mirror->frame);
    framebuffer_close(&mirror->framebuffer);
    mirror->framebuffer_taken = false;
    mirror->answered = mirror->requested;
    mirror_stop_asking(mirror);
}

void mirror_set_frozen(struct mirror *mirror, bool frozen)
{
    mirror->frozen = frozen;
    if (frozen)
        mirror_stop_asking(mirror);
    else
        mirror_pace(mirror);
}

void mirror_set_picture(struct mirror *mirror, int width, int height, const void *pixels)
{
    picture_resize(&mirror->picture, width, height);
    memcpy(mirror->picture.pixels, pixels, (size_t)width * (size_t)height * sizeof(uint32_t));
}

const struct picture *mirror_picture(const struct mirror *mirror)
{
    return &mirror->picture;
}

const struct cursor *mirror_cursor(const struct mirror *mirror)
{
    return &mirror->cursor;
}

bool mirror_guest_working(const struct mirror *mirror)
{
    return mirror->frame.working && !mirror->frozen;
}

int64_t mirror_program_age_ms(const struct mirror *mirror)
{
    int64_t age_ms = (int64_t)(UINT8_MAX - mirror->frame.working) * SCREEN_AGE_UNIT_MS;
    return age_ms < SCREEN_AGE_MAX_MS ? age_ms : INT64_MAX;
}

void mirror_listen(struct mirror *mirror, struct mirror_listener *listener)
{
    TAILQ_INSERT_TAIL(&mirror->listeners, listener, in_mirror);
    mirror_pace(mirror);
}

void mirror_unlisten(struct mirror *mirror, struct mirror_listener *listener)
{
    TAILQ_REMOVE(&mirror->listeners, listener, in_mirror);
}

void mirror_set_eager(struct mirror *mirror, struct mirror_listener *listener, bool eager)
{
    listener->eager = eager;
    mirror_pace(mirror);
}

static struct mirror_sync *sync_new(struct mirror *mirror, enum screen_request type,
                                    void (*done)(void *owner, const struct error *err), void *owner)
{
    bool can_ask = mirror->stream && !mirror->frozen;
    if (can_ask)
        mirror_request(mirror, type);
    struct mirror_sync *sync = sync_queue_add(&mirror->syncs, mirror->requested, done, owner);
    if (!can_ask)
        mirror_stop_asking(mirror);
    return sync;
}

struct mirror_sync *mirror_sync(struct mirror *mirror,
                                void (*done)(void *owner, const struct error *err), void *owner)
{
    return sync_new(mirror, SCREEN_SYNC, done, owner);
}

struct mirror_sync *mirror_probe(struct mirror *mirror,
                                 void (*done)(void *owner, const struct error *err), void *owner)
{
    return sync_new(mirror, SCREEN_PROBE, done, owner);
}
