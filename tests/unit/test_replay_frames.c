/* The screen as a replay stores it and gives it back. */
#include "recorder/format/frame_decoder.h"
#include "recorder/format/frame_encoder.h"
#include "tests/unit/unit.h"

#include <zstd.h>

struct codec {
    struct picture picture;
    struct frame_encoder *encoder;
    struct frame_decoder *decoder;
    struct buffer content;
    enum record_kind kind;
    uint64_t seed;
};

static int make_codec(void **state)
{
    struct codec *codec = *state = NEW(struct codec);
    *codec = (struct codec){.encoder = frame_encoder_new(), .decoder = frame_decoder_new()};
    return 0;
}

static int free_codec(void **state)
{
    AUTO_FREE struct codec *codec = *state;
    picture_free(&codec->picture);
    frame_encoder_free(codec->encoder);
    frame_decoder_free(codec->decoder);
    buffer_free(&codec->content);
    return 0;
}

/* Encodes the picture, checks that the decoder then has it, and returns the frame's size. */
static size_t transfer(struct codec *codec)
{
    struct error err;
    buffer_clear(&codec->content);
    if (frame_encoder_encode(codec->encoder, &codec->picture, &codec->content, &codec->kind))
        assert_true(
            frame_decoder_apply(codec->decoder, codec->kind, span_of(&codec->content), &err));
    const struct picture *copy = frame_decoder_picture(codec->decoder);
    assert_int_equal(copy->width, codec->picture.width);
    assert_int_equal(copy->height, codec->picture.height);
    uint32_t differences = 0;
    for (int i = 0; i < copy->width * copy->height; i++)
        differences |= copy->pixels[i] ^ codec->picture.pixels[i];
    assert_int_equal(differences & 0xffffff, 0);
    return codec->content.length;
}

static struct rect random_area(struct codec *codec)
{
    const struct picture *picture = &codec->picture;
    struct rect area = {.x = (int)random_below(&codec->seed, (size_t)picture->width),
                        .y = (int)random_below(&codec->seed, (size_t)picture->height)};
    area.width = 1 + (int)random_below(&codec->seed, (size_t)(picture->width - area.x));
    area.height = 1 + (int)random_below(&codec->seed, (size_t)(picture->height - area.y));
    return area;
}

/* `noise` masks the bits that vary: none for flat colour, a few for a photograph. */
static void paint(struct codec *codec, struct rect area, uint32_t noise)
{
    uint32_t base = (uint32_t)random_next(&codec->seed);
    for (int y = area.y; y < area.y + area.height; y++)
        for (int x = area.x; x < area.x + area.width; x++)
            *picture_at(&codec->picture, x, y) = base + (random_next(&codec->seed) & noise);
    picture_touch(&codec->picture, area);
}

static void scroll(struct codec *codec, struct rect area, int by)
{
    for (int i = 0; i < area.height - abs(by); i++) {
        int y = by > 0 ? area.y + i : area.y + area.height - 1 - i;
        memmove(picture_at(&codec->picture, area.x, y), picture_at(&codec->picture, area.x, y + by),
                (size_t)area.width * sizeof(uint32_t));
    }
    picture_touch(&codec->picture, area);
}

static void any_changes_come_back_exactly(void **state)
{
    static const uint32_t NOISES[] = {0, 0x070707, 0x800000, UINT32_MAX};
    struct codec *codec = *state;
    for (int frame = 0; frame < 400; frame++) {
        if (frame % 40 == 0)
            picture_resize(&codec->picture, 1 + (int)random_below(&codec->seed, 200),
                           1 + (int)random_below(&codec->seed, 260));
        struct picture *picture = &codec->picture;
        if (frame % 40 == 0)
            paint(codec, (struct rect){0, 0, picture->width, picture->height}, UINT32_MAX);
        if (random_below(&codec->seed, 2))
            scroll(codec, (struct rect){0, 0, random_area(codec).x + 1, picture->height},
                   (int)random_below(&codec->seed, 81) - 40);
        for (size_t count = random_below(&codec->seed, 3); count > 0; count--)
            paint(codec, random_area(codec), NOISES[random_below(&codec->seed, 4)]);
        transfer(codec);
    }
}

static void only_changes_cost(void **state)
{
    struct codec *codec = *state;
    struct rect whole = {0, 0, 320, 320};
    picture_resize(&codec->picture, whole.width, whole.height);
    paint(codec, whole, 0xffffff);
    assert_true(transfer(codec) > 300000);
    assert_int_equal(codec->kind, RECORD_KEYFRAME);

    picture_touch(&codec->picture, whole);
    assert_int_equal(transfer(codec), 0);
    scroll(codec, whole, 53);
    assert_in_range(transfer(codec), 1, 53 * 320 * 3 + 1000);
    assert_int_equal(codec->kind, RECORD_DELTA);
}

static void keyframes_recur_and_follow_a_lost_frame(void **state)
{
    struct codec *codec = *state;
    picture_resize(&codec->picture, 8, 8);
    int keyframes = 0;
    for (int frame = 0; frame < 5000; frame++) {
        paint(codec, (struct rect){1, 1, 1, 1}, 0);
        transfer(codec);
        keyframes += codec->kind == RECORD_KEYFRAME;
    }
    assert_int_equal(keyframes, 2);

    paint(codec, (struct rect){2, 2, 1, 1}, 0);
    assert_true(
        frame_encoder_encode(codec->encoder, &codec->picture, &codec->content, &codec->kind));
    frame_encoder_restart(codec->encoder);
    transfer(codec);
    assert_int_equal(codec->kind, RECORD_KEYFRAME);
}

/* Mutations go beneath the compression, which would otherwise catch most of them. */
static void hostile_frames_stay_in_bounds(void **state)
{
    struct codec *codec = *state;
    struct rect whole = {0, 0, 100, 110};
    picture_resize(&codec->picture, whole.width, whole.height);
    paint(codec, whole, 0xffffff);
    transfer(codec);
    AUTO_BUFFER struct buffer keyframe = {0};
    buffer_append(&keyframe, codec->content.data, 4);
    struct span tiles = frame_decoder_expanded(codec->decoder);
    keyframe.length += ZSTD_compress(buffer_reserve(&keyframe, 2 * tiles.size), 2 * tiles.size,
                                     tiles.data, tiles.size, 1);
    scroll(codec, whole, 7);
    transfer(codec);
    AUTO_BUFFER struct buffer delta = {0};
    tiles = frame_decoder_expanded(codec->decoder);
    buffer_append(&delta, tiles.data, tiles.size);

    int refused = 0;
    for (int round = 0; round < 1000; round++) {
        struct error err;
        assert_true(frame_decoder_apply(codec->decoder, RECORD_KEYFRAME, span_of(&keyframe), &err));
        size_t at = random_below(&codec->seed, 2 + 16 * 9);
        uint8_t flip = (uint8_t)(1 << random_below(&codec->seed, 8));
        delta.data[at] ^= flip;
        uint8_t packed[8192];
        size_t size = ZSTD_compress(packed, sizeof(packed), delta.data, delta.length, 1);
        delta.data[at] ^= flip;
        refused +=
            !frame_decoder_apply(codec->decoder, RECORD_DELTA, (struct span){packed, size}, &err);
    }
    assert_in_range(refused, 500, 999);
}

#define with_codec(test) cmocka_unit_test_setup_teardown(test, make_codec, free_codec)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_codec(any_changes_come_back_exactly),
        with_codec(only_changes_cost),
        with_codec(keyframes_recur_and_follow_a_lost_frame),
        with_codec(hostile_frames_stay_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
