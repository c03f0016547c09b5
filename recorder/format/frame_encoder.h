/* Turns the changes to one picture into the content of keyframe and delta records, without loss. */
#pragma once

#include "common/picture.h"
#include "recorder/format/record.h"

struct frame_encoder *frame_encoder_new(void);
void frame_encoder_free(struct frame_encoder *encoder);

/* How many tiles have been touched since the last frame. */
int frame_encoder_backlog(const struct frame_encoder *encoder, const struct picture *picture);
/* Appends the next frame to `out` and says which kind it is, or returns false if no pixel has
 * changed since the last one. */
bool frame_encoder_encode(struct frame_encoder *encoder, const struct picture *picture,
                          struct buffer *out, enum record_kind *kind);
/* The last frame was not stored, so the next must be a keyframe. */
void frame_encoder_restart(struct frame_encoder *encoder);
