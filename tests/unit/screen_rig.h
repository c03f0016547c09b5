/* What the screen's unit tests share: random drawing, a pair of links, and a guest that serves a
 * picture of the test's with the real frame writer. */
#pragma once

#include "common/clock.h"
#include "common/reader.h"
#include "common/timer.h"
#include "guest-desktop/capture/delta.h"
#include "server/worker/screen/mirror.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>

#define RIG_PATIENCE_MS 20000

/* Runs the loop until `condition` holds. */
#define RUN_UNTIL(loop, condition)                                     \
    do {                                                               \
        struct timer patience_;                                        \
        timer_init(&patience_, loop, rig_out_of_patience, #condition); \
        timer_start(&patience_, RIG_PATIENCE_MS);                      \
        while (!(condition))                                           \
            uv_run(loop, UV_RUN_ONCE);                                 \
        timer_free(&patience_);                                        \
    } while (0)

static inline void rig_out_of_patience(void *condition)
{
    fail_msg("never happened: %s", (const char *)condition);
}

static inline void fill(struct picture *picture, struct rect area, uint32_t colour)
{
    for (int y = area.y; y < area.y + area.height; y++)
        for (int x = area.x; x < area.x + area.width; x++)
            *picture_at(picture, x, y) = colour;
    picture_touch(picture, area);
}

static inline struct rect random_area(uint64_t *seed, int width, int height)
{
    int x = (int)random_below(seed, (size_t)width);
    int y = (int)random_below(seed, (size_t)height);
    return (struct rect){x, y, 1 + (int)random_below(seed, (size_t)(width - x)),
                         1 + (int)random_below(seed, (size_t)(height - y))};
}

/* Every pixel is random, top byte and all. */
static inline void scribble(uint64_t *seed, struct picture *picture, struct rect area)
{
    for (int y = area.y; y < area.y + area.height; y++)
        for (int x = area.x; x < area.x + area.width; x++)
            *picture_at(picture, x, y) = (uint32_t)random_next(seed);
    picture_touch(picture, area);
}

/* Moves the contents of `area` up by `shift` rows, or down if that is negative. */
static inline void scroll(struct picture *picture, struct rect area, int shift)
{
    for (int i = 0; i < area.height - abs(shift); i++) {
        int y = shift > 0 ? area.y + i : area.y + area.height - 1 - i;
        memmove(picture_at(picture, area.x, y), picture_at(picture, area.x, y + shift),
                sizeof(uint32_t) * area.width);
    }
    picture_touch(picture, area);
}

static inline void random_damage(uint64_t *seed, struct picture *picture)
{
    struct rect area = random_area(seed, picture->width, picture->height);
    size_t kind = random_below(seed, 4);
    if (kind == 0)
        fill(picture, area, (uint32_t)random_next(seed));
    else if (kind == 1)
        scribble(seed, picture, area);
    else if (kind == 2)
        scribble(seed, picture, (struct rect){area.x, area.y, 1, 1});
    else
        scroll(picture, (struct rect){area.x / 4, 0, picture->width - area.x / 4, picture->height},
               (int)random_below(seed, 81) - 40);
}

static inline bool same_pixels(const struct picture *a, const struct picture *b)
{
    bool same = a->width == b->width && a->height == b->height;
    for (int i = 0; same && i < a->width * a->height; i++)
        same = ((a->pixels[i] ^ b->pixels[i]) & 0xffffff) == 0;
    return same;
}

static inline struct grab grab_of(const struct picture *picture)
{
    return (struct grab){
        .width = picture->width,
        .height = picture->height,
        .area = {0, 0, picture->width, picture->height},
        .pixels = picture->pixels,
    };
}

/* Takes the next message from a delta. It is valid until the delta is added to. */
static inline struct reader next_message(struct delta *delta)
{
    struct reader reader = reader_of(delta->messages.data, delta->messages.length);
    struct reader message = reader_slice(&reader, reader_u32(&reader));
    buffer_consume(&delta->messages, sizeof(uint32_t) + message.remaining);
    return message;
}

struct link_pair {
    struct link *dialler, *answerer;
    struct link_ops ops;
};

static inline void link_pair_on_down(void *owner, const struct error *err)
{
    fail_msg("a link went down: %s", err->message);
}

static inline void link_pair_open(struct link_pair *pair, uv_loop_t *loop,
                                  void (*on_open)(void *, struct stream *, json_t *), void *owner)
{
    int ends[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    pair->ops = (struct link_ops){on_open, link_pair_on_down};
    pair->dialler = link_new(loop, ends[0], LINK_DIALLER, &pair->ops, owner);
    pair->answerer = link_new(loop, ends[1], LINK_ANSWERER, &pair->ops, owner);
}

static inline void link_pair_close(struct link_pair *pair)
{
    link_free(pair->dialler);
    link_free(pair->answerer);
}

struct rig {
    uv_loop_t loop;
    struct link_pair links;
    struct mirror *mirror;
    struct error fault;
    int syncs_done;
    struct error sync_error;

    /* The guest. */
    struct picture screen;
    const struct cursor_shape *new_cursor;
    uint8_t working;
    struct stream *stream;
    struct delta delta;
    uint32_t token;
    bool requested, sync, hung;
};

/* Call it after drawing on `screen`. */
static inline void rig_serve(struct rig *rig)
{
    if (!rig->requested || rig->hung)
        return;
    struct grab grab = grab_of(&rig->screen);
    grab.cursor = STEAL(rig->new_cursor);
    if (!delta_add(&rig->delta, &grab) && !rig->sync)
        return;
    delta_end(&rig->delta, &grab, rig->token, rig->working);
    rig->requested = false;
    while (rig->delta.messages.length > 0) {
        struct reader message = next_message(&rig->delta);
        stream_send(rig->stream, message.data, message.remaining);
    }
}

static inline void rig_on_request(void *owner, const uint8_t *data, size_t size)
{
    struct rig *rig = owner;
    struct reader reader = reader_of(data, size);
    uint8_t type = reader_u8(&reader);
    if (type == SCREEN_TAKEN)
        return;
    rig->sync = type != SCREEN_WATCH;
    rig->token = reader_u32(&reader);
    rig->requested = true;
    rig_serve(rig);
}

static inline void rig_on_open(void *owner, struct stream *stream, json_t *head)
{
    static const struct stream_ops ops = {.on_message = rig_on_request, .message_limit = 5};
    struct rig *rig = owner;
    rig->stream = stream;
    delta_free(&rig->delta);
    stream_accept(stream, &ops, rig);
}

static inline void rig_on_fault(void *owner, const struct error *err)
{
    ((struct rig *)owner)->fault = *err;
}

static inline void rig_on_synced(void *owner, const struct error *err)
{
    struct rig *rig = owner;
    rig->syncs_done++;
    rig->sync_error = err ? *err : (struct error){0};
}

static inline void rig_sync(struct rig *rig)
{
    int before = rig->syncs_done;
    mirror_sync(rig->mirror, rig_on_synced, rig);
    RUN_UNTIL(&rig->loop, rig->syncs_done > before);
}

/* `on_open` plays the guest: rig_on_open(), or something more real. */
static inline struct rig *rig_new(void (*on_open)(void *, struct stream *, json_t *))
{
    struct rig *rig = NEW(struct rig);
    uv_loop_init(&rig->loop);
    picture_resize(&rig->screen, 200, 150);
    link_pair_open(&rig->links, &rig->loop, on_open, rig);
    rig->mirror = mirror_new(&rig->loop, 200, 150, rig_on_fault, rig);
    mirror_attach(rig->mirror, rig->links.dialler);
    rig_sync(rig);
    return rig;
}

static inline void rig_free(struct rig *rig)
{
    mirror_free(rig->mirror);
    link_pair_close(&rig->links);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&rig->loop), 0);
    picture_free(&rig->screen);
    delta_free(&rig->delta);
    free(rig);
}
