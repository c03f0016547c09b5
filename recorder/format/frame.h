/* What the frame encoder and decoder agree on. A frame lists its changed tiles. Each takes some of
 * its rows from the previous frame, perhaps from higher or lower on the screen, and stores the rest
 * as literal pixels. The frames from one keyframe to the next share a zstd stream. */
#pragma once

#include "common/limits.h"
#include "recorder/format/tile_block.h"

#include <assert.h>

#define FRAME_WINDOW_LOG 22
#define FRAME_ENTRY_SIZE 9

static_assert(PICTURE_TILE == 32, "the format has 32-pixel tiles, and a 32-bit mask of their rows");

struct tile_entry {
    int index;     /* row after row */
    int shift;     /* the other rows are copied from this much further down */
    uint32_t rows; /* bit n: the tile's row n is stored literally */
    enum tile_coding coding;
};

static inline uint32_t tile_all_rows(struct rect tile)
{
    return UINT32_MAX >> (PICTURE_TILE - tile.height);
}

static inline struct rect tile_at(const struct picture *picture, int index)
{
    return picture_tile(picture, index % picture->columns, index / picture->columns);
}

/* Seeking decodes every frame since a keyframe. These estimate that work, in units of about half a
 * nanosecond, and say how much of it may pile up before the next keyframe. */
#define FRAME_WORK_EACH (16 * KIB)
uint64_t frame_work_of_tile(const struct tile_entry *entry);
uint64_t frame_work_budget(const struct picture *picture);
