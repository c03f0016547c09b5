/* Masks secrets' values with asterisks, byte for byte, so that lengths and framing stay right. A
 * zeroed scrubber masks nothing. No I/O happens here. */
#pragma once

#include "server/worker/egress/masks.h"
#include "server/worker/egress/websocket.h"

#include <jansson.h>

/* Masking a shorter value would damage ordinary text, and show what the value is. */
#define SCRUBBER_VALUE_MIN 4

struct scrubber {
    json_t *needles;          /* maps each spelling of a value to its secret's name */
    json_t *found;            /* the names of the secrets that were masked, or NULL */
    struct masks *masks;      /* records the masks that were written; may be NULL */
    struct buffer held;       /* the end of the stream so far, which may be the start of a value */
    struct buffer held_shown; /* the same bytes, with complete values masked */
    struct websocket_reader frames;
};

void scrubber_free(struct scrubber *scrubber);
/* Adds the value as it is, and as it looks in a URL, a form, JSON, HTML and CSV. */
void scrubber_add(struct scrubber *scrubber, const char *name, const char *value);
/* Removes every value that was added under this name. */
void scrubber_forget(struct scrubber *scrubber, const char *name);
bool scrubber_is_empty(const struct scrubber *scrubber);
/* A bound on the size of any value's spelling, and whether any has a line break. */
size_t scrubber_longest(const struct scrubber *scrubber, bool *spans_lines);

/* Both say whether they masked anything. The second takes every string in an object or array. */
bool scrubber_mask(struct scrubber *scrubber, void *data, size_t size);
bool scrubber_mask_json(struct scrubber *scrubber, json_t *value);

/* Masks the next piece of a stream in place. Unless it is the `last`, a few bytes may be kept back
 * for the next piece. */
void scrubber_pass(struct scrubber *scrubber, struct buffer *piece, bool last);
/* The same for a server's WebSocket frames, moved from `input` to `out`. Nothing is kept back past
 * the end of a frame. */
void scrubber_pass_frames(struct scrubber *scrubber, struct buffer *input, struct buffer *out);

/* Appends `value` as it is written between the quotes of a JSON string. */
void escape_for_json(struct buffer *out, const char *value);
