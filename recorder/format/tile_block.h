/* The literal rows of one tile, and the two ways in which a frame stores them. */
#pragma once

#include "common/picture.h"

#include <string.h>

#define TILE_PIXEL_SIZE 3
/* Packing may write this far past the bytes of a block, and unpacking may read as far. */
#define TILE_BLOCK_SLACK 4

enum tile_coding {
    TILE_FLAT,   /* as it is: text and flat colour, in which zstd finds repeats */
    TILE_SMOOTH, /* as differences from neighbours: photographs */
};

/* Where the rows are in a picture. */
struct tile_block {
    int width, height;
    uint32_t *rows[PICTURE_TILE];
};

/* Bit n of `rows` selects the tile's row n. */
void tile_block_init(struct tile_block *block, const struct picture *picture, struct rect tile,
                     uint32_t rows);

static inline size_t tile_block_size(const struct tile_block *block)
{
    return (size_t)(block->width * block->height) * TILE_PIXEL_SIZE;
}

/* The usual width has its own branch, so that the compiler inlines that memcpy(). */
static inline void tile_copy_row(uint32_t *to, const uint32_t *from, int width)
{
    if (width == PICTURE_TILE)
        memcpy(to, from, PICTURE_TILE * sizeof(*to));
    else
        memcpy(to, from, (size_t)width * sizeof(*to));
}

enum tile_coding tile_block_choose_coding(const struct tile_block *block);
/* `bytes` holds tile_block_size() plus TILE_BLOCK_SLACK bytes. Unpacking writes to the picture. */
void tile_block_pack(const struct tile_block *block, enum tile_coding coding, uint8_t *bytes);
void tile_block_unpack(const struct tile_block *block, enum tile_coding coding,
                       const uint8_t *bytes);
