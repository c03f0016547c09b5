/* The screen protocol's frames, sound and broken, as the host reads them. */
#include "server/worker/screen/frame.h"
#include "tests/unit/screen_rig.h"

#include <endian.h>
#include <unistd.h>

/* A screen, the guest's frame writer and the host's frame reader, with no link between them. */
struct pipe {
    struct picture screen, mirror;
    struct delta delta;
    struct frame frame;
    struct cursor cursor;
    struct framebuffer framebuffer;
    int file; /* the shared framebuffer's, if the pixels go that way */
    uint64_t grabbed;
    size_t bytes; /* of the last frame */
};

/* Does as the X server does, with the tiles that have been drawn on since `generation`. */
static void put_in_framebuffer(const struct pipe *pipe, struct grab *grab, uint64_t generation)
{
    const struct picture *screen = &pipe->screen;
    struct rect area = {0};
    for (int i = 0; i < screen->columns * screen->rows; i++)
        if (screen->changed[i] > generation)
            area =
                rect_around(area, picture_tile(screen, i % screen->columns, i / screen->columns));
    size_t size = sizeof(uint32_t) * area.width;
    for (int y = 0; y < area.height; y++)
        assert_int_equal(
            pwrite(pipe->file, picture_at(screen, area.x, area.y + y), size, (off_t)size * y),
            size);
    grab->area = area;
    grab->pixels = NULL;
}

static struct grab pipe_grab(struct pipe *pipe)
{
    struct grab grab = grab_of(&pipe->screen);
    if (pipe->framebuffer.pixels)
        put_in_framebuffer(pipe, &grab, pipe->grabbed);
    pipe->grabbed = pipe->screen.generation;
    return grab;
}

static struct mirror_change transfer(struct pipe *pipe)
{
    struct grab grab = pipe_grab(pipe);
    delta_add(&pipe->delta, &grab);
    delta_end(&pipe->delta, &grab, 1, false);
    pipe->bytes = pipe->delta.messages.length;
    uint64_t generation = pipe->mirror.generation;
    while (pipe->delta.messages.length > 0) {
        struct error err;
        struct reader message = next_message(&pipe->delta);
        assert_in_range(message.remaining, 1, SCREEN_MESSAGE_MAX);
        assert_int_equal(frame_add(&pipe->frame, &pipe->mirror, &pipe->framebuffer, message.data,
                                   message.remaining, &err),
                         pipe->delta.messages.length > 0 ? PARSE_NEED_MORE : PARSE_DONE);
    }
    assert_int_equal(pipe->mirror.generation, generation);
    struct mirror_change change =
        frame_apply(&pipe->frame, &pipe->mirror, &pipe->framebuffer, &pipe->cursor);
    assert_true(same_pixels(&pipe->screen, &pipe->mirror));
    return change;
}

static int pipe_new(void **state)
{
    struct pipe *pipe = *state = NEW(struct pipe);
    picture_resize(&pipe->screen, 320, 256);
    picture_resize(&pipe->mirror, 1, 1);
    transfer(pipe);
    return 0;
}

static int pipe_new_with_framebuffer(void **state)
{
    pipe_new(state);
    struct pipe *pipe = *state;
    pipe->file = framebuffer_open(&pipe->framebuffer, &(struct error){0});
    return pipe->file < 0;
}

static int pipe_free(void **state)
{
    struct pipe *pipe = *state;
    if (pipe->framebuffer.pixels)
        close(pipe->file);
    framebuffer_close(&pipe->framebuffer);
    picture_free(&pipe->screen);
    picture_free(&pipe->mirror);
    delta_free(&pipe->delta);
    frame_free(&pipe->frame);
    free(pipe);
    return 0;
}

static void random_damage_arrives_and_is_marked(void **state)
{
    struct pipe *pipe = *state;
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        if (round % 40 == 39) {
            picture_resize(&pipe->screen, 150 + (int)random_below(&seed, 200),
                           100 + (int)random_below(&seed, 200));
            transfer(pipe);
        }
        const struct picture *mirror = &pipe->mirror;
        size_t size = sizeof(uint32_t) * mirror->width * mirror->height;
        AUTO_FREE uint32_t *before = memcpy(xmalloc(size), mirror->pixels, size);
        uint64_t since = mirror->generation;
        random_damage(&seed, &pipe->screen);
        transfer(pipe);

        AUTO_FREE bool *differs = xcalloc((size_t)mirror->columns * mirror->rows, sizeof(bool));
        for (int i = 0; i < mirror->width * mirror->height; i++)
            if ((before[i] ^ mirror->pixels[i]) & 0xffffff)
                differs[i / mirror->width / PICTURE_TILE * mirror->columns +
                        i % mirror->width / PICTURE_TILE] = true;
        for (int i = 0; i < mirror->columns * mirror->rows; i++)
            assert_int_equal(mirror->changed[i] > since, differs[i]);
    }
}

static void a_redraw_that_changes_nothing_is_not_sent(void **state)
{
    struct pipe *pipe = *state;
    fill(&pipe->screen, (struct rect){0, 0, 320, 256}, 0xff000000);
    assert_false(transfer(pipe).pixels);
}

static void a_scroll_sends_only_the_new_strip(void **state)
{
    struct pipe *pipe = *state;
    uint64_t seed = 2;
    struct rect all = {0, 0, 320, 256};
    for (int shift = -21; shift <= 21; shift += 42) {
        scribble(&seed, &pipe->screen, all);
        transfer(pipe);
        size_t whole = pipe->bytes;
        scroll(&pipe->screen, all, shift);
        transfer(pipe);
        assert_in_range(pipe->bytes, 1, whole / 7);
    }
}

static void carets_are_told_by_their_shape(void **state)
{
    static const struct {
        struct rect area;
        bool caret;
    } CASES[] = {
        {{31, 25, 1, 17}, true},   {{31, 25, 2, 40}, true},   {{28, 25, 9, 19}, true},
        {{28, 25, 13, 13}, false}, {{28, 25, 18, 19}, false}, {{28, 25, 2, 2}, false},
        {{28, 25, 1, 200}, false}, {{28, 25, 12, 80}, false},
    };
    struct pipe *pipe = *state;
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        fill(&pipe->screen, CASES[i].area, (uint32_t)i + 1);
        assert_int_equal(transfer(pipe).caret, CASES[i].caret);
    }

    /* A caret that moves along is no blink. */
    fill(&pipe->screen, (struct rect){100, 25, 1, 17}, 0xffffff);
    fill(&pipe->screen, (struct rect){105, 25, 1, 17}, 0xffffff);
    assert_false(transfer(pipe).caret);
}

static void bad_messages_are_named(void **state)
{
#define CASE(bytes, complaint)              \
    {                                       \
        bytes, sizeof(bytes) - 1, complaint \
    }
    static const struct {
        const char *bytes;
        size_t size;
        const char *complaint;
    } CASES[] = {
        CASE("", "unknown"),
        CASE("\7", "unknown"),
        CASE("\6\0\0\0\0\0\x20\0\x20", "needs shared memory"),
        CASE("\1\xff\xff\0\1", "SIZE"),
        CASE("\1\0\0\0\1", "SIZE"),
        CASE("\1\0\1\0\1\0", "SIZE"),
        CASE("\2\xff\xff\1\0\0\0\0\0\0\0\0\0", "SCROLL"),
        CASE("\3", "TILES"),
        CASE("\3\0\x50\0\0\0\1", "TILES"),
        CASE("\3\0\0\0\0\0\0", "TILES"),
        CASE("\4\1\1\1\0abcd", "CURSOR"),
        CASE("\4\xff\xff\0\0", "CURSOR"),
        CASE("\5\0", "END"),
    };
    struct pipe *pipe = *state;
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        assert_int_equal(frame_add(&pipe->frame, &pipe->mirror, &pipe->framebuffer,
                                   (const uint8_t *)CASES[i].bytes, CASES[i].size, &err),
                         PARSE_ERROR);
        assert_contains(err.message, CASES[i].complaint);
        frame_free(&pipe->frame);
    }

    /* Without this rule a frame would have no end. */
    uint8_t tile[7 + 4 * PICTURE_TILE] = {SCREEN_TILES, 0, 0, 0, 0, 0, 1};
    assert_int_equal(
        frame_add(&pipe->frame, &pipe->mirror, &pipe->framebuffer, tile, sizeof(tile), &err),
        PARSE_NEED_MORE);
    assert_int_equal(
        frame_add(&pipe->frame, &pipe->mirror, &pipe->framebuffer, tile, sizeof(tile), &err),
        PARSE_ERROR);
}

static void an_area_is_whole_tiles_on_the_screen(void **state)
{
    static const struct {
        struct rect area;
        enum parse_status status;
    } CASES[] = {
        {{0, 0, 320, 256}, PARSE_NEED_MORE}, {{288, 224, 32, 32}, PARSE_NEED_MORE},
        {{0, 0, 352, 256}, PARSE_ERROR},     {{0, 256, 32, 32}, PARSE_ERROR},
        {{0, 0, 0, 32}, PARSE_ERROR},        {{1, 0, 31, 32}, PARSE_ERROR},
        {{0, 1, 32, 31}, PARSE_ERROR},       {{0, 0, 33, 32}, PARSE_ERROR},
        {{0, 0, 32, 33}, PARSE_ERROR},       {{65504, 0, 64, 32}, PARSE_ERROR},
    };
    struct pipe *pipe = *state;
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        delta_add(&pipe->delta, &(struct grab){320, 256, {0, 0, 32, 32}});
        struct reader message = next_message(&pipe->delta);
        struct rect area = CASES[i].area;
        uint16_t fields[] = {htobe16(area.x), htobe16(area.y), htobe16(area.width),
                             htobe16(area.height)};
        memcpy((uint8_t *)message.data + 1, fields, sizeof(fields));
        assert_int_equal(frame_add(&pipe->frame, &pipe->mirror, &pipe->framebuffer, message.data,
                                   message.remaining, &(struct error){0}),
                         CASES[i].status);
        frame_free(&pipe->frame);
    }
}

/* Reading past the end of a file that has shrunk would kill the worker. */
static void the_guest_cannot_resize_the_framebuffer(void **state)
{
    const struct pipe *pipe = *state;
    assert_int_equal(ftruncate(pipe->file, 0), -1);
    assert_int_equal(ftruncate(pipe->file, 2 * SCREEN_FILE_SIZE), -1);
    assert_int_equal(pipe->framebuffer.pixels[SCREEN_FILE_SIZE / sizeof(uint32_t) - 1], 0);
}

/* The sanitizers judge the frames that get through. */
static void mutated_frames_are_refused_or_harmless(void **state)
{
    struct pipe *pipe = *state;
    uint64_t seed = 3;
    int outcomes[3] = {0};
    struct cursor_shape shape = {.width = 4, .height = 4};
    picture_resize(&pipe->screen, 150, 140);
    for (int round = 0; round < 1000; round++) {
        random_damage(&seed, &pipe->screen);
        struct grab grab = pipe_grab(pipe);
        grab.cursor = &shape;
        delta_add(&pipe->delta, &grab);
        delta_end(&pipe->delta, &grab, 1, false);
        picture_resize(&pipe->mirror, 150, 140);
        enum parse_status status = PARSE_NEED_MORE;
        while (pipe->delta.messages.length > 0) {
            struct reader message = next_message(&pipe->delta);
            size_t size = message.remaining - (random_below(&seed, 20) == 0);
            AUTO_FREE uint8_t *bytes = memcpy(xmalloc(size), message.data, size);
            if (random_below(&seed, 2))
                bytes[random_below(&seed, MIN(size, 8))] ^= 1 << random_below(&seed, 8);
            if (status == PARSE_NEED_MORE)
                status = frame_add(&pipe->frame, &pipe->mirror, &pipe->framebuffer, bytes, size,
                                   &(struct error){0});
        }
        if (status == PARSE_DONE)
            frame_apply(&pipe->frame, &pipe->mirror, &pipe->framebuffer, &pipe->cursor);
        assert_true(cursor_valid(&pipe->cursor));
        frame_free(&pipe->frame);
        outcomes[status]++;
    }
    assert_true(outcomes[PARSE_DONE] > 50 && outcomes[PARSE_ERROR] > 50);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, pipe_new, pipe_free)
#define WITH_FRAMEBUFFER(name) \
    ((struct CMUnitTest){#name " with a hatch", name, pipe_new_with_framebuffer, pipe_free})
    const struct CMUnitTest tests[] = {
        TEST(random_damage_arrives_and_is_marked),
        TEST(a_redraw_that_changes_nothing_is_not_sent),
        TEST(a_scroll_sends_only_the_new_strip),
        TEST(carets_are_told_by_their_shape),
        TEST(bad_messages_are_named),
        TEST(mutated_frames_are_refused_or_harmless),
        WITH_FRAMEBUFFER(random_damage_arrives_and_is_marked),
        WITH_FRAMEBUFFER(a_redraw_that_changes_nothing_is_not_sent),
        WITH_FRAMEBUFFER(carets_are_told_by_their_shape),
        WITH_FRAMEBUFFER(an_area_is_whole_tiles_on_the_screen),
        WITH_FRAMEBUFFER(the_guest_cannot_resize_the_framebuffer),
        WITH_FRAMEBUFFER(mutated_frames_are_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
