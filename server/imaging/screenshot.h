/* Turns a picture into PNG or JPEG bytes: cropped, scaled and with the cursor, as asked. The same
 * picture, options and cursor always give the same pixels, which is how a replay shows exactly what
 * an agent saw. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/picture.h"
#include "server/imaging/cursor.h"

enum screenshot_format {
    SCREENSHOT_PNG,
    SCREENSHOT_JPEG,
};

/* Zeroed, these ask for a PNG of the whole screen. */
struct screenshot_options {
    enum screenshot_format format;
    int quality;        /* of a JPEG, 1 to 100; 0 means 80 */
    struct rect region; /* no width means the whole screen */
    int max_edge;       /* scale down until neither side is longer; 0 means never */
    bool zoom;          /* also scale up: to `max_edge`, or without one to fit the screen's size */
    bool cursor;
    int max_bytes;       /* a larger image becomes a JPEG that fits; 0 means never */
    bool first_encoding; /* for a recorded screenshot whose event names no `encoding` */
};

/* Increase this whenever the same pixels and options start to give different bytes. */
#define SCREENSHOT_ENCODING 2

struct screenshot {
    struct buffer bytes;
    int width, height;
};

/* Reads `format`, `quality`, `region`, `max_edge`, `zoom`, `cursor` and `max_bytes`, and refuses
 * other fields. NULL and `true` give the defaults. */
bool screenshot_options_parse(struct screenshot_options *options, const json_t *params,
                              struct error *err);
/* The fields that differ from the defaults, as screenshot_options_parse() reads them. */
json_t *screenshot_options_to_json(const struct screenshot_options *options);
/* Turns the screen's size in `*width` and `*height` into the image's size. Fails if the region is
 * not on that screen. */
bool screenshot_options_measure(const struct screenshot_options *options, int *width, int *height,
                                struct error *err);

/* True if they ask for a PNG of the screen as it is. */
bool screenshot_options_are_plain(const struct screenshot_options *options);

const char *screenshot_format_name(enum screenshot_format format); /* "png" */
const char *screenshot_media_type(enum screenshot_format format);  /* "image/png" */

/* An encoder belongs to one picture, which must outlive it, and redoes only what has changed in it
 * since the last screenshot. It is cheap to make for a single use. One thread at a time. */
struct screenshot_encoder *screenshot_encoder_new(const struct picture *picture);
void screenshot_encoder_free(struct screenshot_encoder *encoder);
DEFINE_CLEANUP(struct screenshot_encoder, screenshot_encoder_free)
/* Does the work of a plain PNG of the picture as it is now, ahead of the call for one. */
void screenshot_encoder_warm(struct screenshot_encoder *encoder);
/* Starts that work on other threads. Render a plain PNG next, before the picture changes. */
void screenshot_encoder_start(struct screenshot_encoder *encoder);

/* Appends the image to `shot->bytes`, which the caller frees. `cursor` is drawn only if the options
 * ask for it, and may be NULL. */
bool screenshot_render(struct screenshot_encoder *encoder, const struct screenshot_options *options,
                       const struct cursor *cursor, struct screenshot *shot, struct error *err);
/* The same within `max_bytes`, as far as the lowest quality allows. `options` is updated to
 * reproduce the image that was chosen. */
bool screenshot_render_within(struct screenshot_encoder *encoder,
                              struct screenshot_options *options, const struct cursor *cursor,
                              struct screenshot *shot, struct error *err);
