/* A screen's pixels, with a note of when each tile last changed. Whoever reads a picture repeatedly
 * remembers the `generation` that it last saw and revisits only the newer tiles. */
#pragma once

#include "common/memory.h"

#define PICTURE_TILE 32

struct rect {
    int x, y, width, height;
};

/* A rectangle with no width is empty, wherever it is. */
struct rect rect_around(struct rect a, struct rect b);
bool rect_covers(struct rect outer, struct rect inner);

struct picture {
    int width, height;
    uint32_t *pixels;  /* 0x00RRGGBB, row after row with no padding; ignore the top byte */
    int columns, rows; /* of tiles; those at the right and bottom edges may be partial */
    uint64_t *changed; /* for each tile, the generation of its last change */
    uint64_t generation;
};

/* Gives a zeroed or used picture a new size. It becomes black, and every tile counts as changed. */
void picture_resize(struct picture *picture, int width, int height);
void picture_free(struct picture *picture);

/* True if `area` is not empty and lies wholly inside. */
bool picture_contains(const struct picture *picture, struct rect area);
/* Starts a new generation in which `area`, which must lie inside, has changed. */
void picture_touch(struct picture *picture, struct rect area);
struct rect picture_tile(const struct picture *picture, int column, int row);

/* Ignores each pixel's top byte, in which programs leave arbitrary values. */
static inline bool pixels_equal(const uint32_t *a, const uint32_t *b, int count)
{
    uint32_t difference = 0;
    if (count == PICTURE_TILE) /* the compiler turns a constant count into vector code */
        for (int i = 0; i < PICTURE_TILE; i++)
            difference |= a[i] ^ b[i];
    else
        for (int i = 0; i < count; i++)
            difference |= a[i] ^ b[i];
    return (difference & 0xffffff) == 0;
}

static inline bool picture_tile_changed(const struct picture *picture, int column, int row,
                                        uint64_t since)
{
    return picture->changed[row * picture->columns + column] > since;
}

static inline uint32_t *picture_at(const struct picture *picture, int x, int y)
{
    return picture->pixels + (size_t)y * (size_t)picture->width + x;
}
