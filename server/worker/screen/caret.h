/* Tells a text caret's blink from other changes, by the shape of the pixels that differ. */
#pragma once

#include "common/picture.h"

/* A caret touches no more tiles than this, so a larger change need not be examined. */
#define CARET_MAX_TILES 8

/* The pixels that a frame changes: how many, and the box around them. Zeroed, it has none. */
struct difference {
    int count;
    struct rect box;
};

/* Compares one row of the picture with the `pixels` that are about to replace it. */
void difference_add_row(struct difference *difference, const struct picture *picture,
                        struct rect row, const void *pixels);
bool difference_is_caret(const struct difference *difference);
