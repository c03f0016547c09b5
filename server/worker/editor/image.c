#include "server/worker/editor/image.h"

#include "common/crypto.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/imaging/screenshot.h"

#include <png.h>
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#define PIXELS_MAX 50000000
#define SIDE_MAX 32768
#define SCANS_MAX 100  /* of a progressive JPEG, each of which may cost a pass over all of it */
#define HEADER_SIZE 30 /* no GIF or WebP picture is shorter */

struct jpeg_reader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf failure;
};

static bool has_at(const struct buffer *file, size_t offset, const char *bytes)
{
    return file->length >= offset + strlen(bytes) &&
           memcmp(file->data + offset, bytes, strlen(bytes)) == 0;
}

const char *image_format(const struct buffer *file)
{
    return has_at(file, 0, "\x89PNG\r\n\x1a\n")                     ? "png"
           : has_at(file, 0, "\xff\xd8\xff")                        ? "jpeg"
           : has_at(file, 0, "GIF87a") || has_at(file, 0, "GIF89a") ? "gif"
           : has_at(file, 0, "RIFF") && has_at(file, 8, "WEBPVP8")  ? "webp"
                                                                    : NULL;
}

static bool allocate(struct picture *picture, uint64_t width, uint64_t height, struct error *err)
{
    if (width * height > PIXELS_MAX || MAX(width, height) > SIDE_MAX) {
        error_set(err, ERROR_TOO_LARGE, "the picture is over %d pixels, or %d on a side",
                  PIXELS_MAX, SIDE_MAX);
        return false;
    }
    picture_resize(picture, (int)width, (int)height);
    return true;
}

/* What is transparent is drawn on white. */
static bool decode_png(const struct buffer *file, struct picture *picture, struct error *err)
{
    CLEANUP(png_image_free) png_image png = {.version = PNG_IMAGE_VERSION};
    bool read = png_image_begin_read_from_memory(&png, file->data, file->length);
    if (read && !allocate(picture, png.width, png.height, err))
        return false;
    png.format = PNG_FORMAT_BGR;
    if (!read ||
        !png_image_finish_read(&png, &(png_color){255, 255, 255}, picture->pixels, 0, NULL))
        return error_set(err, ERROR_BAD_REQUEST, "it is a broken PNG: %s", png.message);
    const uint8_t *packed = (const uint8_t *)picture->pixels;
    for (size_t i = (size_t)png.width * png.height; i-- > 0;)
        picture->pixels[i] =
            (uint32_t)(packed[3 * i] | packed[3 * i + 1] << 8 | packed[3 * i + 2] << 16);
    return true;
}

static void on_jpeg_error(j_common_ptr jpeg)
{
    longjmp(((struct jpeg_reader *)jpeg)->failure, 1);
}

static void on_jpeg_message(j_common_ptr jpeg, int level)
{
    jpeg->err->num_warnings += level < 0;
}

static void on_jpeg_progress(j_common_ptr jpeg)
{
    if (((struct jpeg_reader *)jpeg)->jpeg.input_scan_number > SCANS_MAX)
        on_jpeg_error(jpeg);
}

static bool read_jpeg(struct jpeg_reader *reader, const struct buffer *file,
                      struct picture *picture, struct error *err)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    if (setjmp(reader->failure))
        return error_set(err, ERROR_BAD_REQUEST, "it is a JPEG that is broken, or not in RGB");
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, file->data, file->length);
    jpeg_read_header(jpeg, TRUE);
    if (!allocate(picture, jpeg->image_width, jpeg->image_height, err))
        return false;
    jpeg->out_color_space = JCS_EXT_BGRX;
    jpeg_start_decompress(jpeg);
    for (int y = 0; y < picture->height; y++)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)picture_at(picture, 0, y)}, 1);
    return true;
}

/* `flawed` says that it could be read, but that a stricter reader might refuse it. */
static bool decode_jpeg(const struct buffer *file, struct picture *picture, bool *flawed,
                        struct error *err)
{
    struct jpeg_reader reader = {.progress.progress_monitor = on_jpeg_progress};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_jpeg_error;
    reader.errors.emit_message = on_jpeg_message;
    bool read = read_jpeg(&reader, file, picture, err);
    *flawed = reader.errors.num_warnings > 0;
    jpeg_destroy_decompress(&reader.jpeg);
    return read;
}

static json_t *describe(const struct buffer *bytes, const char *format, int width, int height)
{
    AUTO_BUFFER struct buffer text = {0};
    crypto_base64_encode(&text, bytes->data, bytes->length);
    return json_pack("{s:s, s:s, s:i, s:i}", "image", buffer_text(&text), "format", format, "width",
                     width, "height", height);
}

static bool is_small(const struct buffer *file, int width, int height)
{
    return file->length <= IMAGE_BYTES_MAX && MAX(width, height) <= IMAGE_EDGE_MAX;
}

/* The mean of four pixels. Each channel is summed with a byte of room above it. */
static uint32_t mean(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    const uint32_t outer = 0xff00ff, inner = 0xff00;
    return (((a & outer) + (b & outer) + (c & outer) + (d & outer)) >> 2 & outer) |
           (((a & inner) + (b & inner) + (c & inner) + (d & inner)) >> 2 & inner);
}

static void halve(struct picture *picture)
{
    struct picture half = {0};
    picture_resize(&half, howmany(picture->width, 2), howmany(picture->height, 2));
    for (int y = 0; y < half.height; y++) {
        const uint32_t *upper = picture_at(picture, 0, 2 * y);
        const uint32_t *lower = picture_at(picture, 0, MIN(2 * y + 1, picture->height - 1));
        for (int x = 0; x < half.width; x++) {
            int left = 2 * x, right = MIN(left + 1, picture->width - 1);
            *picture_at(&half, x, y) = mean(upper[left], upper[right], lower[left], lower[right]);
        }
    }
    picture_free(picture);
    *picture = half;
}

static json_t *shrink(struct picture *picture, struct error *err)
{
    /* The scaler takes nothing wider than a screen. */
    while (MAX(picture->width, picture->height) > LIMIT_SCREEN_WIDTH)
        halve(picture);
    struct screenshot_options options = {.max_edge = IMAGE_EDGE_MAX, .max_bytes = IMAGE_BYTES_MAX};
    CLEANUP(screenshot_encoder_free_cleanup)
    struct screenshot_encoder *encoder = screenshot_encoder_new(picture);
    struct screenshot shot = {0};
    json_t *view = NULL;
    if (screenshot_render_within(encoder, &options, NULL, &shot, err))
        view =
            describe(&shot.bytes, screenshot_format_name(options.format), shot.width, shot.height);
    buffer_free(&shot.bytes);
    return view;
}

/* Reads `count` bits, of a little-endian number, from bit `first` after `offset`. */
static int bits_at(const struct buffer *file, size_t offset, int first, int count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < sizeof(uint32_t) && offset + i < file->length; i++)
        value |= (uint64_t)file->data[offset + i] << 8 * i;
    return (int)(value >> first & ((1U << count) - 1));
}

/* We have no decoder for these, so only their headers are checked. */
static json_t *view_as_it_is(const struct buffer *file, const char *format, struct error *err)
{
    int width = bits_at(file, 6, 0, 16), height = bits_at(file, 8, 0, 16);
    if (text_equal(format, "webp")) {
        bool lossless = has_at(file, 12, "VP8L"), extended = has_at(file, 12, "VP8X");
        width = lossless   ? bits_at(file, 21, 0, 14) + 1
                : extended ? bits_at(file, 24, 0, 24) + 1
                           : bits_at(file, 26, 0, 14);
        height = lossless   ? bits_at(file, 21, 14, 14) + 1
                 : extended ? bits_at(file, 27, 0, 24) + 1
                            : bits_at(file, 28, 0, 14);
    }
    if (file->length < HEADER_SIZE || MIN(width, height) == 0)
        error_set(err, ERROR_BAD_REQUEST, "it is a broken picture");
    else if (!is_small(file, width, height))
        error_set(err, ERROR_TOO_LARGE,
                  "a GIF or WebP picture may have %d bytes and %d pixels a side; convert it to PNG",
                  IMAGE_BYTES_MAX, IMAGE_EDGE_MAX);
    else
        return describe(file, format, width, height);
    return NULL;
}

json_t *image_view(const struct buffer *file, struct error *err)
{
    const char *format = image_format(file);
    bool png = text_equal(format, "png"), flawed = false;
    if (!png && !text_equal(format, "jpeg"))
        return view_as_it_is(file, format, err);
    CLEANUP(picture_free) struct picture picture = {0};
    if (!(png ? decode_png(file, &picture, err) : decode_jpeg(file, &picture, &flawed, err)))
        return NULL;
    return !flawed && is_small(file, picture.width, picture.height)
               ? describe(file, format, picture.width, picture.height)
               : shrink(&picture, err);
}
