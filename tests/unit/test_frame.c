#include "server/screen/frame.h"
#include "tests/unit/screen_rig.h"

/* A screen, the guest's frame writer and the host's frame reader, with no link between them. */
struct pipe {
    struct picture screen, mirror;
    struct delta delta;
    struct frame frame;
    struct cursor cursor;
    size_t bytes; /* of the last frame */
};

static struct mirror_change transfer(struct pipe *pipe)
{
    struct grab grab = grab_of(&pipe->screen);
    delta_add(&pipe->delta, &grab);
    delta_end(&pipe->delta, &grab, 1, false);
    pipe->bytes = pipe->delta.messages.length;
    uint64_t generation = pipe->mirror.generation;
    while (pipe->delta.messages.length > 0) {
        struct error err;
        struct reader message = next_message(&pipe->delta);
        assert_in_range(message.remaining, 1, SCREEN_MESSAGE_MAX);
        assert_int_equal(
            frame_add(&pipe->frame, &pipe->mirror, message.data, message.remaining, &err),
            pipe->delta.messages.length > 0 ? PARSE_NEED_MORE : PARSE_DONE);
    }
    assert_int_equal(pipe->mirror.generation, generation);
    struct mirror_change change = frame_apply(&pipe->frame, &pipe->mirror, &pipe->cursor);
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

static int pipe_free(void **state)
{
    struct pipe *pipe = *state;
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
    } cases[] = {
        {{31, 25, 1, 17}, true},   {{31, 25, 2, 40}, true},   {{28, 25, 9, 19}, true},
        {{28, 25, 13, 13}, false}, {{28, 25, 18, 19}, false}, {{28, 25, 2, 2}, false},
        {{28, 25, 1, 200}, false}, {{28, 25, 12, 80}, false},
    };
    struct pipe *pipe = *state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        fill(&pipe->screen, cases[i].area, (uint32_t)i + 1);
        assert_int_equal(transfer(pipe).caret, cases[i].caret);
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
    } cases[] = {
        CASE("", "unknown"),
        CASE("\6", "unknown"),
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
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(frame_add(&pipe->frame, &pipe->mirror, (const uint8_t *)cases[i].bytes,
                                   cases[i].size, &err),
                         PARSE_ERROR);
        assert_contains(err.message, cases[i].complaint);
        frame_free(&pipe->frame);
    }

    /* Without this rule a frame would have no end. */
    uint8_t tile[7 + 4 * PICTURE_TILE] = {SCREEN_TILES, 0, 0, 0, 0, 0, 1};
    assert_int_equal(frame_add(&pipe->frame, &pipe->mirror, tile, sizeof(tile), &err),
                     PARSE_NEED_MORE);
    assert_int_equal(frame_add(&pipe->frame, &pipe->mirror, tile, sizeof(tile), &err), PARSE_ERROR);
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
        struct grab grab = grab_of(&pipe->screen);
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
                status = frame_add(&pipe->frame, &pipe->mirror, bytes, size, &(struct error){0});
        }
        if (status == PARSE_DONE)
            frame_apply(&pipe->frame, &pipe->mirror, &pipe->cursor);
        assert_true(cursor_valid(&pipe->cursor));
        frame_free(&pipe->frame);
        outcomes[status]++;
    }
    assert_true(outcomes[PARSE_DONE] > 50 && outcomes[PARSE_ERROR] > 50);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, pipe_new, pipe_free)
    const struct CMUnitTest tests[] = {
        TEST(random_damage_arrives_and_is_marked),
        TEST(a_redraw_that_changes_nothing_is_not_sent),
        TEST(a_scroll_sends_only_the_new_strip),
        TEST(carets_are_told_by_their_shape),
        TEST(bad_messages_are_named),
        TEST(mutated_frames_are_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
