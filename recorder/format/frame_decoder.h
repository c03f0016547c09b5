/* Applies keyframe and delta records to a picture. They may be hostile. */
#pragma once

#include "common/picture.h"
#include "recorder/format/record.h"

struct frame_decoder *frame_decoder_new(void);
void frame_decoder_free(struct frame_decoder *decoder);
DEFINE_CLEANUP(struct frame_decoder, frame_decoder_free)

/* After a failure, only a keyframe is accepted. */
bool frame_decoder_apply(struct frame_decoder *decoder, enum record_kind kind, struct span content,
                         struct error *err);
/* The same picture for the decoder's whole life. It has no pixels before the first keyframe. */
const struct picture *frame_decoder_picture(const struct frame_decoder *decoder);
/* The last frame's tile list and pixels, decompressed. */
struct span frame_decoder_expanded(const struct frame_decoder *decoder);
