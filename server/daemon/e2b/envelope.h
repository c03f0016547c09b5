/* The frames of a Connect stream: a byte of flags, a length of four bytes, and a JSON object. This
 * does no I/O. */
#pragma once

#include "common/json.h"
#include "common/reader.h"

#define ENVELOPE_MESSAGE 0
#define ENVELOPE_COMPRESSED 1
#define ENVELOPE_END 2 /* only a server sends it */

/* Takes a client's next message, of at most `limit` bytes, off the front of `input`. A frame is
 * refused as soon as its first five bytes show it to be wrong. */
enum parse_status envelope_take(struct buffer *input, size_t limit, json_t **message,
                                struct error *err);
void envelope_put(struct buffer *out, uint8_t flags, const json_t *message);
