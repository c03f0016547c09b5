/* Encoding, scaling and cropping screenshots. */
#include "common/crypto.h"
#include "common/json.h"
#include "server/imaging/screenshot.h"
#include "tests/unit/screen_rig.h"

#include <math.h>
#include <png.h>
#include <stdio.h>

#include <jpeglib.h>

#define AUTO_PICTURE CLEANUP(picture_free)
#define AUTO_ENCODER CLEANUP(screenshot_encoder_free_cleanup)

static bool parse(struct screenshot_options *options, const char *text, struct error *err)
{
    json_auto_t *params = json_parse(text, strlen(text), err);
    assert_non_null(params);
    return screenshot_options_parse(options, params, err);
}

static void read_jpeg(const struct buffer *bytes, struct picture *decoded)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, bytes->data, bytes->length);
    jpeg_read_header(&jpeg, TRUE);
    assert_int_equal(jpeg.image_width, decoded->width);
    assert_int_equal(jpeg.image_height, decoded->height);
    jpeg.out_color_space = JCS_EXT_BGRX;
    jpeg_start_decompress(&jpeg);
    for (int y = 0; y < decoded->height; y++)
        jpeg_read_scanlines(&jpeg, &(JSAMPROW){(JSAMPROW)picture_at(decoded, 0, y)}, 1);
    jpeg_destroy_decompress(&jpeg);
}

/* Renders, and decodes with the libraries' own readers, which check every checksum. */
static struct picture shoot(struct screenshot_encoder *encoder, const char *params,
                            const struct cursor *cursor)
{
    struct error err;
    struct screenshot_options options;
    struct screenshot shot = {0};
    assert_true(parse(&options, params, &err));
    assert_true(screenshot_render(encoder, &options, cursor, &shot, &err));

    struct picture decoded = {0};
    picture_resize(&decoded, shot.width, shot.height);
    if (options.format == SCREENSHOT_JPEG) {
        read_jpeg(&shot.bytes, &decoded);
    } else {
        png_image image = {.version = PNG_IMAGE_VERSION};
        assert_true(png_image_begin_read_from_memory(&image, shot.bytes.data, shot.bytes.length));
        assert_true((int)image.width == shot.width && (int)image.height == shot.height);
        image.format = PNG_FORMAT_BGRA;
        assert_true(png_image_finish_read(&image, NULL, decoded.pixels, 0, NULL));
        assert_int_equal(image.warning_or_error, 0);
    }
    buffer_free(&shot.bytes);
    return decoded;
}

static struct picture shoot_afresh(const struct picture *picture, const char *params,
                                   const struct cursor *cursor)
{
    AUTO_ENCODER struct screenshot_encoder *encoder = screenshot_encoder_new(picture);
    return shoot(encoder, params, cursor);
}

/* Each encoder works at another address, since the memory of the last stays taken. */
static void the_same_pixels_give_the_same_bytes(void **state)
{
    uint64_t seed = 1;
    AUTO_PICTURE struct picture screen = {0};
    picture_resize(&screen, 640, 480);
    for (int i = 0; i < 640 * 480; i++)
        screen.pixels[i] =
            (uint32_t)(random_below(&seed, 3) * 0x500000 + random_below(&seed, 2) * 0x9090);
    void *taken[600];
    struct sha256_hex first;
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
        AUTO_ENCODER struct screenshot_encoder *encoder = screenshot_encoder_new(&screen);
        struct screenshot shot = {0};
        struct error err;
        assert_true(screenshot_render(encoder, &(struct screenshot_options){0}, NULL, &shot, &err));
        struct sha256_hex hash = crypto_sha256(shot.bytes.data, shot.bytes.length);
        first = i ? first : hash;
        assert_string_equal(hash.text, first.text);
        buffer_free(&shot.bytes);
        taken[i] = xmalloc(1024 * 1024);
    }
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
        free(taken[i]);
}

static void kept_bands_give_the_pictures_pixels(void **state)
{
    uint64_t seed = 1;
    AUTO_PICTURE struct picture screen = {0};
    AUTO_ENCODER struct screenshot_encoder *encoder = screenshot_encoder_new(&screen);
    for (int round = 0; round < 120; round++) {
        if (round % 10 == 0)
            picture_resize(&screen, 1 + (int)random_below(&seed, 150),
                           1 + (int)random_below(&seed, 400));
        random_damage(&seed, &screen);
        /* Smooth bands take the other filter. */
        for (int i = 0; round % 10 == 5 && i < screen.width * screen.height; i++)
            screen.pixels[i] = (uint32_t)random_next(&seed) & 0xffff07ff;
        if (round % 10 == 5)
            picture_touch(&screen, (struct rect){0, 0, screen.width, screen.height});
        /* The work may have been done, or begun, ahead of the call. */
        if (round % 3 == 1)
            screenshot_encoder_warm(encoder);
        if (round % 4 == 1)
            screenshot_encoder_start(encoder);
        AUTO_PICTURE struct picture decoded = shoot(encoder, "{}", NULL);
        assert_true(same_pixels(&decoded, &screen));
    }
}

static void kept_views_equal_fresh_ones(void **state)
{
    static const char *const VIEWS[] = {
        "{\"cursor\": true}",
        "{\"max_edge\": 111, \"cursor\": true}",
        "{\"max_edge\": 111}",
        "{\"region\": [7, 33, 50, 41], \"zoom\": true}",
        "{\"region\": [7, 33, 50, 141], \"cursor\": true, \"format\": \"jpeg\"}",
        "{\"max_edge\": 1}",
    };
    uint64_t seed = 2;
    AUTO_PICTURE struct picture screen = {0};
    picture_resize(&screen, 91, 270);
    AUTO_ENCODER struct screenshot_encoder *encoder = screenshot_encoder_new(&screen);
    struct cursor cursor = {.width = 9, .height = 14, .hot_x = 4, .hot_y = 5};
    for (size_t round = 0; round < 120; round++) {
        random_damage(&seed, &screen);
        cursor.x = (int)random_below(&seed, 91);
        cursor.y = (int)random_below(&seed, 270);
        random_fill(&seed, cursor.pixels, sizeof(uint32_t) * 9 * 14);
        const char *params = VIEWS[(round / 20 + random_below(&seed, 2)) % ARRAY_SIZE(VIEWS)];

        /* The fresh one is made as a replay makes it. */
        struct cursor recorded;
        json_auto_t *event = cursor_to_json(&cursor);
        assert_true(cursor_from_json(&recorded, event, &(struct error){0}));
        AUTO_PICTURE struct picture kept = shoot(encoder, params, &cursor);
        AUTO_PICTURE struct picture fresh = shoot_afresh(&screen, params, &recorded);
        assert_true(same_pixels(&kept, &fresh));
    }
}

static double catmull_rom(double x)
{
    x = fabs(x);
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

static double weight(int source, int from, int output, int to)
{
    double scale = (double)from / to;
    return catmull_rom((source + 0.5 - (output + 0.5) * scale) / fmax(scale, 1));
}

static double plain_resample(const struct picture *from, const struct picture *to, int x, int y,
                             int shift)
{
    double sum = 0;
    double total = 0;
    for (int row = 0; row < from->height; row++) {
        double down = weight(row, from->height, y, to->height);
        for (int column = 0; down != 0 && column < from->width; column++) {
            double both = down * weight(column, from->width, x, to->width);
            sum += both * (*picture_at(from, column, row) >> shift & 255);
            total += both;
        }
    }
    return fmin(fmax(sum / total, 0), 255);
}

static void scaling_matches_the_formula(void **state)
{
    uint64_t seed = 3;
    for (int round = 0; round < 60; round++) {
        AUTO_PICTURE struct picture screen = {0};
        picture_resize(&screen, 1 + (int)random_below(&seed, 70), 1 + (int)random_below(&seed, 70));
        scribble(&seed, &screen, (struct rect){0, 0, screen.width, screen.height});
        AUTO_FREE char *params =
            xasprintf("{\"max_edge\": %zu, \"zoom\": true}", 1 + random_below(&seed, 120));
        AUTO_PICTURE struct picture scaled = shoot_afresh(&screen, params, NULL);
        for (int sample = 0; sample < 60; sample++) {
            struct rect at = random_area(&seed, scaled.width, scaled.height);
            int shift = sample % 3 * 8;
            double got = *picture_at(&scaled, at.x, at.y) >> shift & 255;
            assert_true(fabs(got - plain_resample(&screen, &scaled, at.x, at.y, shift)) < 1);
        }
    }
}

static void region_and_cursor_land_where_they_should(void **state)
{
    AUTO_PICTURE struct picture screen = {0};
    picture_resize(&screen, 100, 100);
    fill(&screen, (struct rect){40, 50, 60, 50}, 0x0000c8);
    struct cursor cursor = {41, 50, 1, 0, 2, 1, {0xffff0000, 0x80008000}};
    AUTO_PICTURE struct picture shot =
        shoot_afresh(&screen, "{\"region\": [39, 50, 4, 1], \"cursor\": true}", &cursor);
    const uint32_t expected[] = {0xff000000, 0xffff0000, 0xff008064, 0xff0000c8};
    assert_memory_equal(shot.pixels, expected, sizeof(expected));
}

static void sizes_keep_their_proportions(void **state)
{
    static const struct {
        const char *params;
        int width, height;
    } CASES[] = {
        {"{\"max_edge\": 2000}", 1280, 800},
        {"{\"max_edge\": 1024}", 1024, 640},
        {"{\"region\": [0, 0, 100, 300], \"max_edge\": 200}", 67, 200},
        {"{\"region\": [0, 0, 100, 50], \"max_edge\": 200}", 100, 50},
        {"{\"region\": [0, 0, 100, 50], \"max_edge\": 200, \"zoom\": true}", 200, 100},
        {"{\"region\": [0, 0, 100, 100], \"zoom\": true}", 800, 800},
        {"{\"region\": [0, 0, 1280, 1], \"max_edge\": 10, \"format\": \"JPEG\"}", 10, 1},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        struct screenshot_options options;
        assert_true(parse(&options, CASES[i].params, &err));
        json_auto_t *recorded = screenshot_options_to_json(&options);
        assert_true(screenshot_options_parse(&options, recorded, &err));
        int width = 1280;
        int height = 800;
        assert_true(screenshot_options_measure(&options, &width, &height, &err));
        assert_int_equal(width, CASES[i].width);
        assert_int_equal(height, CASES[i].height);
    }
}

static void bad_options_are_named(void **state)
{
    static const char *const CASES[][2] = {
        {"{\"format\": \"gif\"}", "\"png\" or \"jpeg\""},
        {"{\"format\": \"jpeg\", \"quality\": 0}", "1 to 100"},
        {"{\"quality\": 50}", "lossless"},
        {"{\"region\": [0, 0, 10]}", "[x, y, width, height]"},
        {"{\"region\": [-1, 0, 10, 10]}", "\"region\""},
        {"{\"region\": [0, 0, 4294967297, 10]}", "\"region\""},
        {"{\"region\": [1200, 0, 81, 10]}", "past the 1280x800 screen"},
        {"{\"max_edge\": \"big\"}", "\"max_edge\""},
        {"{\"cursor\": 1}", "true or false"},
        {"{\"size\": 1}", "no option \"size\""},
        {"[]", "must be an object"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        struct screenshot_options options;
        assert_false(parse(&options, CASES[i][0], &err) &&
                     screenshot_options_measure(&options, &(int){1280}, &(int){800}, &err));
        assert_int_equal(err.code, ERROR_BAD_REQUEST);
        assert_contains(err.message, CASES[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_pixels_give_the_same_bytes),
        cmocka_unit_test(kept_bands_give_the_pictures_pixels),
        cmocka_unit_test(kept_views_equal_fresh_ones),
        cmocka_unit_test(scaling_matches_the_formula),
        cmocka_unit_test(region_and_cursor_land_where_they_should),
        cmocka_unit_test(sizes_keep_their_proportions),
        cmocka_unit_test(bad_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
