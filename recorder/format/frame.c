#include "recorder/format/frame.h"

#define WORK_BUDGET (64 * MIB)

uint64_t frame_work_of_tile(const struct tile_entry *entry)
{
    uint64_t each_row = entry->coding == TILE_FLAT ? 192 : 512;
    return (entry->shift ? 2 * KIB : 128) + each_row * (uint64_t)__builtin_popcount(entry->rows);
}

uint64_t frame_work_budget(const struct picture *picture)
{
    /* A large screen gets room for more than its keyframe. */
    struct tile_entry costliest = {.rows = UINT32_MAX, .coding = TILE_SMOOTH};
    uint64_t screen = (uint64_t)(picture->columns * picture->rows) * frame_work_of_tile(&costliest);
    return MAX(WORK_BUDGET, 2 * screen);
}
