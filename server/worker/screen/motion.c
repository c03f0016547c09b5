#include "server/worker/screen/motion.h"

/* A tile counts as moving if it changes at least about once a second, as a clock does. */
#define GAP_MAX_MS 1200
/* How long a tile that has stopped moving may still count as part of a video. */
#define MEMORY_MS 10000
/* What has changed within this time is moving quickly. It is two frames of an idle mirror. */
#define QUICK_MS 220

struct tile_history {
    int64_t changed_ms, gap_ms;
    int64_t moved_ms; /* when it last changed again within GAP_MAX_MS, or 0 */
    bool ambient;
    bool was_quick; /* as the action began */
    bool drawn;     /* since then */
};

#define FOR_EACH_TILE(tile, motion)                                                               \
    for (struct tile_history * (tile) = (motion)->tiles;                                          \
         (tile) && (tile) < (motion)->tiles + (size_t)(motion)->columns * (size_t)(motion)->rows; \
         (tile)++)

void motion_free(struct motion *motion)
{
    free(motion->tiles);
    *motion = (struct motion){0};
}

static void motion_fit(struct motion *motion, const struct picture *picture)
{
    if (motion->columns == picture->columns && motion->rows == picture->rows)
        return;
    motion_free(motion);
    motion->columns = picture->columns;
    motion->rows = picture->rows;
    motion->tiles = xcalloc((size_t)motion->columns * (size_t)motion->rows, sizeof(*motion->tiles));
}

static bool borders_ambient(const struct motion *motion, int column, int row)
{
    for (int y = MAX(row - 1, 0); y <= MIN(row + 1, motion->rows - 1); y++)
        for (int x = MAX(column - 1, 0); x <= MIN(column + 1, motion->columns - 1); x++)
            if (motion->tiles[y * motion->columns + x].ambient)
                return true;
    return false;
}

/* Something that travels, such as a ticker, reaches new tiles beside the old ones. */
static bool frame_is_ambient(const struct motion *motion, const struct picture *picture)
{
    for (int row = 0; row < motion->rows; row++)
        for (int column = 0; column < motion->columns; column++)
            if (picture_tile_changed(picture, column, row, motion->generation) &&
                !(motion->any_ambient && borders_ambient(motion, column, row)))
                return false;
    return true;
}

bool motion_note(struct motion *motion, const struct picture *picture, int64_t now_ms)
{
    motion_fit(motion, picture);
    bool ambient = frame_is_ambient(motion, picture);
    FOR_EACH_TILE(tile, motion) {
        if (picture->changed[tile - motion->tiles] <= motion->generation)
            continue;
        tile->gap_ms = now_ms - tile->changed_ms;
        if (tile->changed_ms && tile->gap_ms <= GAP_MAX_MS)
            tile->moved_ms = now_ms;
        tile->changed_ms = now_ms;
        tile->ambient |= ambient;
        tile->drawn = true;
    }
    motion_skip(motion, picture);
    return !ambient;
}

void motion_skip(struct motion *motion, const struct picture *picture)
{
    motion->generation = picture->generation;
}

/* Whether the tile is still changing at its last interval. */
static bool tile_is_moving(const struct tile_history *tile, int64_t now_ms)
{
    return tile->moved_ms && tile->moved_ms == tile->changed_ms &&
           now_ms - tile->changed_ms <= 3 * tile->gap_ms / 2 + QUICK_MS / 2;
}

static bool tile_is_quick(const struct tile_history *tile, int64_t now_ms)
{
    return tile_is_moving(tile, now_ms) && tile->gap_ms <= QUICK_MS;
}

void motion_begin(struct motion *motion, int64_t now_ms)
{
    motion->any_ambient = false;
    bool any_quick = false;
    FOR_EACH_TILE(tile, motion)
        any_quick |= tile_is_quick(tile, now_ms);
    FOR_EACH_TILE(tile, motion) {
        bool lately = tile->moved_ms && now_ms - tile->moved_ms <= MEMORY_MS;
        tile->was_quick = tile_is_quick(tile, now_ms);
        tile->ambient = tile_is_moving(tile, now_ms) || (any_quick && lately);
        tile->drawn = false;
        motion->any_ambient |= tile->ambient;
    }
}

void motion_end(struct motion *motion)
{
    FOR_EACH_TILE(tile, motion)
        if (tile->drawn && !tile->ambient)
            *tile = (struct tile_history){0};
}

bool motion_follow(struct motion *motion, int64_t now_ms)
{
    int stopped = 0, begun = 0;
    FOR_EACH_TILE(tile, motion) {
        stopped += tile->was_quick && !tile_is_quick(tile, now_ms);
        begun += !tile->ambient && tile_is_quick(tile, now_ms);
    }
    /* The same thing can cover four times the tiles in one place as in another. */
    if (begun == 0 || begun > 4 * stopped)
        return false;
    FOR_EACH_TILE(tile, motion) {
        tile->ambient |= tile_is_quick(tile, now_ms);
        tile->was_quick = false;
    }
    return true;
}

bool motion_is_busy(const struct motion *motion, int64_t now_ms)
{
    FOR_EACH_TILE(tile, motion)
        if (tile->ambient && tile_is_quick(tile, now_ms))
            return true;
    return false;
}
