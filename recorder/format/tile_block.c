/* Four pixels at a time, in the compiler's portable vectors. What is left over at an edge goes the
 * same way through a copy, or pixel by pixel. */
#include "recorder/format/tile_block.h"

#include <assert.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a pixel's bytes are B, G, R and a spare");

/* Baseline x86-64 has no byte shuffle, so an AVX2 version is compiled too. */
#ifdef __x86_64__
#define SHUFFLING __attribute__((target_clones("avx2", "default")))
#else
#define SHUFFLING
#endif

/* Forces inlining, so that each target clone compiles the helper for its own processor. */
#define INLINED static inline __attribute__((always_inline))

#define QUAD 4
#define TILE_PIXELS (PICTURE_TILE * PICTURE_TILE)
#define shuffle __builtin_shufflevector

typedef uint32_t quad __attribute__((vector_size(16)));
typedef uint8_t quad_bytes __attribute__((vector_size(16)));

INLINED quad load(const void *from)
{
    quad pixels;
    memcpy(&pixels, from, sizeof(pixels));
    return pixels;
}

INLINED void store(void *to, quad pixels)
{
    memcpy(to, &pixels, sizeof(pixels));
}

/* Adds each byte separately, modulo 256. */
INLINED quad add(quad a, quad b)
{
    return (quad)((quad_bytes)a + (quad_bytes)b);
}

INLINED quad subtract(quad a, quad b)
{
    return (quad)((quad_bytes)a - (quad_bytes)b);
}

INLINED quad green_as_red_and_blue(quad pixels)
{
    return (pixels >> 8 & 0xff) | (pixels << 8 & 0xff0000);
}

INLINED void to_bytes(const uint32_t *pixels, int count, uint8_t *bytes)
{
    int i = 0;
    for (; i + QUAD <= count; i += QUAD, bytes += QUAD * TILE_PIXEL_SIZE) {
        quad_bytes four = (quad_bytes)load(pixels + i);
        store(bytes, (quad)shuffle(four, four, 2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, 0, 0, 0, 0));
    }
    for (; i < count; i++) {
        *bytes++ = (uint8_t)(pixels[i] >> 16);
        *bytes++ = (uint8_t)(pixels[i] >> 8);
        *bytes++ = (uint8_t)pixels[i];
    }
}

INLINED void from_bytes(uint32_t *pixels, int count, const uint8_t *bytes)
{
    int i = 0;
    for (; i + QUAD <= count; i += QUAD, bytes += QUAD * TILE_PIXEL_SIZE) {
        quad_bytes four = (quad_bytes)load(bytes);
        four = shuffle(four, four, 2, 1, 0, 0, 5, 4, 3, 0, 8, 7, 6, 0, 11, 10, 9, 0);
        store(pixels + i, (quad)four & 0xffffff);
    }
    for (; i < count; i++, bytes += TILE_PIXEL_SIZE)
        pixels[i] = (uint32_t)bytes[0] << 16 | (uint32_t)bytes[1] << 8 | bytes[2];
}

/* to[x][y] = from[y][x] */
INLINED void transpose(uint32_t *const to[], uint32_t *const from[], int width, int height)
{
    int whole_width = width / QUAD * QUAD, whole_height = height / QUAD * QUAD;
    for (int y = 0; y < whole_height; y += QUAD) {
        const uint32_t *first = from[y], *second = from[y + 1];
        const uint32_t *third = from[y + 2], *fourth = from[y + 3];
        for (int x = 0; x < whole_width; x += QUAD) {
            quad a = load(first + x), b = load(second + x);
            quad c = load(third + x), d = load(fourth + x);
            quad ab_left = shuffle(a, b, 0, 4, 1, 5), ab_right = shuffle(a, b, 2, 6, 3, 7);
            quad cd_left = shuffle(c, d, 0, 4, 1, 5), cd_right = shuffle(c, d, 2, 6, 3, 7);
            store(to[x] + y, shuffle(ab_left, cd_left, 0, 1, 4, 5));
            store(to[x + 1] + y, shuffle(ab_left, cd_left, 2, 3, 6, 7));
            store(to[x + 2] + y, shuffle(ab_right, cd_right, 0, 1, 4, 5));
            store(to[x + 3] + y, shuffle(ab_right, cd_right, 2, 3, 6, 7));
        }
    }
    for (int y = 0; y < height; y++)
        for (int x = y < whole_height ? whole_width : 0; x < width; x++)
            to[x][y] = from[y][x];
}

SHUFFLING static void pack_flat(const struct tile_block *block, uint8_t *bytes)
{
    SCRATCH uint32_t pixels[TILE_PIXELS], *columns[PICTURE_TILE];
    for (int x = 0; x < PICTURE_TILE; x++)
        columns[x] = pixels + x * block->height;
    transpose(columns, block->rows, block->width, block->height);
    to_bytes(pixels, block->width * block->height, bytes);
}

SHUFFLING static void unpack_flat(const struct tile_block *block, const uint8_t *bytes)
{
    SCRATCH uint32_t pixels[TILE_PIXELS], *columns[PICTURE_TILE];
    for (int x = 0; x < PICTURE_TILE; x++)
        columns[x] = pixels + x * block->height;
    from_bytes(pixels, block->width * block->height, bytes);
    transpose(block->rows, columns, block->height, block->width);
}

SHUFFLING static void pack_smooth(const struct tile_block *block, uint8_t *bytes)
{
    uint32_t row[PICTURE_TILE] = {0}, above[PICTURE_TILE] = {0};
    for (int y = 0; y < block->height; y++, bytes += block->width * TILE_PIXEL_SIZE) {
        tile_copy_row(row, block->rows[y], block->width);
        quad last_steps = {0};
        for (int x = 0; x < PICTURE_TILE; x += QUAD) {
            quad pixels = load(row + x);
            quad steps = subtract(pixels, load(above + x));
            quad residues = subtract(steps, shuffle(last_steps, steps, 3, 4, 5, 6));
            store(above + x, pixels);
            store(row + x, subtract(residues, green_as_red_and_blue(residues)));
            last_steps = steps;
        }
        to_bytes(row, block->width, bytes);
    }
}

SHUFFLING static void unpack_smooth(const struct tile_block *block, const uint8_t *bytes)
{
    uint32_t coded[PICTURE_TILE] = {0}, row[PICTURE_TILE] = {0};
    const quad none = {0};
    for (int y = 0; y < block->height; y++, bytes += block->width * TILE_PIXEL_SIZE) {
        from_bytes(coded, block->width, bytes);
        quad last_steps = none;
        for (int x = 0; x < PICTURE_TILE; x += QUAD) {
            quad steps = add(load(coded + x), green_as_red_and_blue(load(coded + x)));
            steps = add(steps, shuffle(none, steps, 3, 4, 5, 6));
            steps = add(steps, shuffle(none, steps, 2, 3, 4, 5));
            last_steps = add(steps, shuffle(last_steps, none, 3, 3, 3, 3));
            store(row + x, add(load(row + x), last_steps));
        }
        tile_copy_row(block->rows[y], row, block->width);
    }
}

void tile_block_init(struct tile_block *block, const struct picture *picture, struct rect tile,
                     uint32_t rows)
{
    block->width = tile.width;
    block->height = 0;
    for (; rows; rows &= rows - 1)
        block->rows[block->height++] = picture_at(picture, tile.x, tile.y + __builtin_ctz(rows));
}

/* In text, nearly every pixel is either like its neighbour or far from it. */
SHUFFLING static bool is_smooth(const struct tile_block *block)
{
    quad near = {0};
    uint32_t seen = 0;
    for (int y = 0; y < block->height; y += 4)
        for (int x = 1; x + QUAD <= block->width; x += QUAD, seen += QUAD) {
            quad left = load(block->rows[y] + x - 1), right = load(block->rows[y] + x);
            quad green_step = (right >> 8 & 0xff) - (left >> 8 & 0xff);
            near += (quad)((((left ^ right) & 0xffffff) != 0) & (green_step + 15 < 31)) & 1;
        }
    return (near[0] + near[1] + near[2] + near[3]) * 3 > seen;
}

enum tile_coding tile_block_choose_coding(const struct tile_block *block)
{
    return is_smooth(block) ? TILE_SMOOTH : TILE_FLAT;
}

void tile_block_pack(const struct tile_block *block, enum tile_coding coding, uint8_t *bytes)
{
    if (coding == TILE_FLAT)
        pack_flat(block, bytes);
    else
        pack_smooth(block, bytes);
}

void tile_block_unpack(const struct tile_block *block, enum tile_coding coding,
                       const uint8_t *bytes)
{
    if (coding == TILE_FLAT)
        unpack_flat(block, bytes);
    else
        unpack_smooth(block, bytes);
}
