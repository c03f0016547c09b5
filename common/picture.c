#include "common/picture.h"

#include <assert.h>

struct rect rect_around(struct rect a, struct rect b)
{
    if (a.width == 0 || b.width == 0)
        return a.width == 0 ? b : a;
    int left = MIN(a.x, b.x);
    int top = MIN(a.y, b.y);
    return (struct rect){left, top, MAX(a.x + a.width, b.x + b.width) - left,
                         MAX(a.y + a.height, b.y + b.height) - top};
}

bool rect_covers(struct rect outer, struct rect inner)
{
    return inner.width == 0 || (inner.x >= outer.x && inner.y >= outer.y &&
                                inner.x + inner.width <= outer.x + outer.width &&
                                inner.y + inner.height <= outer.y + outer.height);
}

void picture_resize(struct picture *picture, int width, int height)
{
    uint64_t generation = picture->generation;
    picture_free(picture);
    *picture = (struct picture){
        .width = width,
        .height = height,
        .columns = howmany(width, PICTURE_TILE),
        .rows = howmany(height, PICTURE_TILE),
        .generation = generation,
    };
    picture->pixels = xcalloc((size_t)width * (size_t)height, sizeof(*picture->pixels));
    picture->changed =
        xcalloc((size_t)picture->columns * (size_t)picture->rows, sizeof(*picture->changed));
    picture_touch(picture, (struct rect){0, 0, width, height});
}

void picture_free(struct picture *picture)
{
    free(picture->pixels);
    free(picture->changed);
    *picture = (struct picture){0};
}

bool picture_contains(const struct picture *picture, struct rect area)
{
    return area.x >= 0 && area.y >= 0 && area.width > 0 && area.height > 0 &&
           area.width <= picture->width - area.x && area.height <= picture->height - area.y;
}

void picture_touch(struct picture *picture, struct rect area)
{
    assert(picture_contains(picture, area));
    picture->generation++;
    int last_column = (area.x + area.width - 1) / PICTURE_TILE;
    int last_row = (area.y + area.height - 1) / PICTURE_TILE;
    for (int row = area.y / PICTURE_TILE; row <= last_row; row++)
        for (int column = area.x / PICTURE_TILE; column <= last_column; column++)
            picture->changed[row * picture->columns + column] = picture->generation;
}

struct rect picture_tile(const struct picture *picture, int column, int row)
{
    int x = column * PICTURE_TILE;
    int y = row * PICTURE_TILE;
    return (struct rect){x, y, MIN(PICTURE_TILE, picture->width - x),
                         MIN(PICTURE_TILE, picture->height - y)};
}
