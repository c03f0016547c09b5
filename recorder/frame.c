#include "recorder/frame.h"

#define WORK_BUDGET (64 * MIB)

/* Sum and difference of each byte on its own, modulo 256. */
#define HIGH_BITS 0x80808080U

static uint32_t bytes_add(uint32_t a, uint32_t b)
{
    return ((a & ~HIGH_BITS) + (b & ~HIGH_BITS)) ^ ((a ^ b) & HIGH_BITS);
}

static uint32_t bytes_subtract(uint32_t a, uint32_t b)
{
    return ((a | HIGH_BITS) - (b & ~HIGH_BITS)) ^ ((a ^ ~b) & HIGH_BITS);
}

static void pack_flat(const struct tile_block *block, uint8_t *bytes)
{
    for (int x = 0; x < block->width; x++)
        for (int y = 0; y < block->height; y++) {
            uint32_t pixel = block->pixels[y * block->width + x];
            *bytes++ = (uint8_t)(pixel >> 16);
            *bytes++ = (uint8_t)(pixel >> 8);
            *bytes++ = (uint8_t)pixel;
        }
}

static void unpack_flat(struct tile_block *block, const uint8_t *bytes)
{
    for (int x = 0; x < block->width; x++)
        for (int y = 0; y < block->height; y++, bytes += FRAME_PIXEL_SIZE)
            block->pixels[y * block->width + x] =
                (uint32_t)bytes[0] << 16 | (uint32_t)bytes[1] << 8 | bytes[2];
}

static void pack_smooth(const struct tile_block *block, uint8_t *bytes)
{
    for (int y = 0, i = 0; y < block->height; y++) {
        uint32_t last_step = 0;
        for (int x = 0; x < block->width; x++, i++) {
            uint32_t above = y ? block->pixels[i - block->width] : 0;
            uint32_t step = bytes_subtract(block->pixels[i], above);
            uint32_t residue = bytes_subtract(step, last_step);
            last_step = step;
            uint8_t green = (uint8_t)(residue >> 8);
            *bytes++ = (uint8_t)((residue >> 16) - green);
            *bytes++ = green;
            *bytes++ = (uint8_t)(residue - green);
        }
    }
}

static void unpack_smooth(struct tile_block *block, const uint8_t *bytes)
{
    for (int y = 0, i = 0; y < block->height; y++) {
        uint32_t step = 0;
        for (int x = 0; x < block->width; x++, i++, bytes += FRAME_PIXEL_SIZE) {
            uint8_t red = (uint8_t)(bytes[0] + bytes[1]);
            uint8_t blue = (uint8_t)(bytes[2] + bytes[1]);
            step = bytes_add(step, (uint32_t)red << 16 | (uint32_t)bytes[1] << 8 | blue);
            block->pixels[i] = bytes_add(step, y ? block->pixels[i - block->width] : 0);
        }
    }
}

void tile_block_pack(const struct tile_block *block, enum tile_coding coding, uint8_t *bytes)
{
    if (coding == TILE_FLAT)
        pack_flat(block, bytes);
    else
        pack_smooth(block, bytes);
}

void tile_block_unpack(struct tile_block *block, enum tile_coding coding, const uint8_t *bytes)
{
    if (coding == TILE_FLAT)
        unpack_flat(block, bytes);
    else
        unpack_smooth(block, bytes);
}

uint64_t frame_work_of_tile(const struct tile_entry *entry)
{
    uint64_t each_row = entry->coding == TILE_FLAT ? 192 : 512;
    return (entry->shift ? 2 * KIB : 128) + each_row * (uint64_t)__builtin_popcount(entry->rows);
}

uint64_t frame_work_budget(const struct picture *picture)
{
    /* A large screen gets room for more than its keyframe. */
    struct tile_entry dearest = {.rows = UINT32_MAX, .coding = TILE_SMOOTH};
    uint64_t screen = (uint64_t)(picture->columns * picture->rows) * frame_work_of_tile(&dearest);
    return MAX(WORK_BUDGET, 2 * screen);
}
