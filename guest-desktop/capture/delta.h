/* Writes a frame: the messages that take the host's picture from the last grab to this one. Tiles
 * that were redrawn the same are left out, and those that only scrolled cost one bit. Pixels
 * that are in the host's file are only pointed at, and the host does the comparing. */
#pragma once

#include "common/buffer.h"
#include "guest-desktop/capture/grabber.h"

/* A zeroed delta is ready. */
struct delta {
    int width, height;
    struct picture shown;   /* what the host has */
    struct buffer messages; /* each after its 32-bit length; the caller consumes them */
};

void delta_free(struct delta *delta);

/* Adds whatever has changed, and says whether anything has. */
bool delta_add(struct delta *delta, const struct grab *grab);
void delta_end(struct delta *delta, const struct grab *grab, uint32_t token, uint8_t working);
