/* Masks secrets' values with asterisks, byte for byte, so that lengths and framing stay right. A
 * zeroed scrubber masks nothing. No I/O happens here. */
#pragma once

#include "common/buffer.h"

#include <jansson.h>

/* Masking a shorter value would damage ordinary text, and show what the value is. */
#define SCRUBBER_VALUE_MIN 4

struct scrubber {
    json_t *needles;          /* an array of strings */
    struct buffer held;       /* the end of the stream so far, which may be the start of a value */
    struct buffer held_shown; /* the same bytes, with those masked that are in a whole value */
    uint64_t frame_remaining; /* of a WebSocket frame's payload */
};

void scrubber_free(struct scrubber *scrubber);
/* Adds the value as it is, and as it looks in a URL, a form, JSON and HTML. */
void scrubber_add(struct scrubber *scrubber, const char *value);
bool scrubber_is_empty(const struct scrubber *scrubber);

void scrubber_mask(const struct scrubber *scrubber, void *data, size_t size);
/* Every string inside an object or array. */
void scrubber_mask_json(const struct scrubber *scrubber, json_t *value);

/* Masks the next piece of a stream in place. Unless it is the `last`, a few bytes may be kept back
 * for the next piece. */
void scrubber_pass(struct scrubber *scrubber, struct buffer *piece, bool last);
/* The same for a server's WebSocket frames, moved from `input` to `out`. Nothing is kept back past
 * the end of a frame. */
void scrubber_pass_frames(struct scrubber *scrubber, struct buffer *input, struct buffer *out);

/* Append `value` as it is written in a form, and between the quotes of a JSON string. */
void escape_for_form(struct buffer *out, const char *value);
void escape_for_json(struct buffer *out, const char *value);
