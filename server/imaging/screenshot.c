#include "server/imaging/screenshot.h"

#include "server/imaging/banded_png.h"
#include "server/imaging/view.h"

#include <stdio.h>

#include <jpeglib.h>

#define JPEG_DEFAULT_QUALITY 80
/* From here up, colour keeps its full resolution. */
#define JPEG_FULL_COLOUR_QUALITY 90

struct cached_view {
    struct view view;
    struct banded_png png;
};

struct screenshot_encoder {
    const struct picture *picture;
    struct banded_png png;
    /* Two, so that the console's thumbnails do not push out an agent's scaled screenshots. */
    struct cached_view views[2];
    int latest_view;
};

struct screenshot_encoder *screenshot_encoder_new(const struct picture *picture)
{
    struct screenshot_encoder *encoder = NEW(struct screenshot_encoder);
    encoder->picture = picture;
    return encoder;
}

void screenshot_encoder_free(struct screenshot_encoder *encoder)
{
    if (!encoder)
        return;
    banded_png_free(&encoder->png);
    for (size_t i = 0; i < ARRAY_SIZE(encoder->views); i++) {
        view_free(&encoder->views[i].view);
        banded_png_free(&encoder->views[i].png);
    }
    free(encoder);
}

void screenshot_encoder_warm(struct screenshot_encoder *encoder)
{
    banded_png_update(&encoder->png, encoder->picture);
}

void screenshot_encoder_start(struct screenshot_encoder *encoder)
{
    banded_png_start(&encoder->png, encoder->picture);
}

/* This is libjpeg-turbo's classic interface, because LibVNCServer exports functions of its own
 * under the names of the TurboJPEG one. Only a lack of memory fails, and that ends the process. */
static void write_jpeg(const struct picture *picture, int quality, struct buffer *out)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg.image_width = (JDIMENSION)picture->width;
    jpeg.image_height = (JDIMENSION)picture->height;
    jpeg.input_components = 4;
    jpeg.in_color_space = JCS_EXT_BGRX;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, quality, TRUE);
    if (quality >= JPEG_FULL_COLOUR_QUALITY)
        jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;

    AUTO_FREE unsigned char *bytes = NULL;
    unsigned long size = 0;
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < picture->height; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){(JSAMPROW)picture_at(picture, 0, y)}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    buffer_append(out, bytes, size);
}

bool screenshot_render(struct screenshot_encoder *encoder, const struct screenshot_options *options,
                       const struct cursor *cursor, struct screenshot *shot, struct error *err)
{
    const struct picture *picture = encoder->picture;
    int width = picture->width;
    int height = picture->height;
    if (!screenshot_options_measure(options, &width, &height, err))
        return false;
    shot->width = width;
    shot->height = height;
    struct rect region = options->region;
    if (region.width == 0)
        region = (struct rect){0, 0, picture->width, picture->height};
    if (!options->cursor)
        cursor = NULL;

    struct banded_png *png = &encoder->png;
    if (cursor || width != picture->width || height != picture->height || width != region.width ||
        height != region.height) {
        if (!view_shows(&encoder->views[encoder->latest_view].view, region, width, height))
            encoder->latest_view = !encoder->latest_view;
        struct cached_view *cached = &encoder->views[encoder->latest_view];
        view_update(&cached->view, picture, region, width, height, cursor);
        picture = &cached->view.picture;
        png = &cached->png;
    }

    png->in_one_call = options->first_encoding;
    if (options->format == SCREENSHOT_JPEG)
        write_jpeg(picture, options->quality ? options->quality : JPEG_DEFAULT_QUALITY,
                   &shot->bytes);
    else
        banded_png_write(png, picture, &shot->bytes);
    return true;
}

bool screenshot_render_within(struct screenshot_encoder *encoder,
                              struct screenshot_options *options, const struct cursor *cursor,
                              struct screenshot *shot, struct error *err)
{
    static const int QUALITIES[] = {90, JPEG_DEFAULT_QUALITY, 60, 40, 20, 10, 5};
    size_t most = options->max_bytes ? (size_t)options->max_bytes : SIZE_MAX;
    options->max_bytes = 0;
    bool rendered = screenshot_render(encoder, options, cursor, shot, err);
    for (size_t i = 0; rendered && shot->bytes.length > most && i < ARRAY_SIZE(QUALITIES); i++) {
        if (options->format == SCREENSHOT_JPEG &&
            QUALITIES[i] >= (options->quality ? options->quality : JPEG_DEFAULT_QUALITY))
            continue;
        options->format = SCREENSHOT_JPEG;
        options->quality = QUALITIES[i];
        buffer_clear(&shot->bytes);
        rendered = screenshot_render(encoder, options, cursor, shot, err);
    }
    return rendered;
}
