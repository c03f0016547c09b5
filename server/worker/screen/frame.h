/* A frame on its way in from the guest. Its messages are checked and kept until the last has come,
 * and only then applied, so that a picture never shows part of one. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/reader.h"
#include "server/worker/screen/framebuffer.h"
#include "server/worker/screen/mirror.h"

/* A zeroed frame is empty and ready. */
struct frame {
    enum screen_message latest; /* 0 before the first */
    struct picture layout;      /* the size that the frame is for; it has no pixels */
    bool resized;

    int shift;
    struct buffer scrolled; /* a bit for each tile */
    struct buffer tiles;    /* tile records, as received */
    int tile_count, next_tile;
    struct rect area; /* or instead, what is in the shared framebuffer */

    bool has_shape;
    struct cursor cursor;
    uint32_t token;
    uint8_t working;
};

void frame_free(struct frame *frame);

/* Takes the next message of a frame for `picture`. PARSE_DONE calls for frame_apply(). */
enum parse_status frame_add(struct frame *frame, const struct picture *picture,
                            const struct framebuffer *framebuffer, const uint8_t *message,
                            size_t size, struct error *err);
/* Cannot fail. Leaves the frame ready for the next one. */
struct mirror_change frame_apply(struct frame *frame, struct picture *picture,
                                 const struct framebuffer *framebuffer, struct cursor *cursor);
