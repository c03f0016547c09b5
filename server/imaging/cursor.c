#include "server/imaging/cursor.h"

#include "common/crypto.h"
#include "common/limits.h"

#include <string.h>

bool cursor_valid(const struct cursor *cursor)
{
    if (cursor->width == 0 && cursor->height == 0)
        return cursor->hot_x == 0 && cursor->hot_y == 0;
    return cursor->width <= SCREEN_CURSOR_EDGE && cursor->height <= SCREEN_CURSOR_EDGE &&
           cursor->hot_x >= 0 && cursor->hot_x < cursor->width && cursor->hot_y >= 0 &&
           cursor->hot_y < cursor->height;
}

static size_t cursor_size(const struct cursor *cursor)
{
    return sizeof(*cursor->pixels) * cursor->width * cursor->height;
}

json_t *cursor_to_json(const struct cursor *cursor)
{
    AUTO_BUFFER struct buffer pixels = {0};
    crypto_base64_encode(&pixels, cursor->pixels, cursor_size(cursor));
    return json_pack("{si si si si si si ss}", "x", cursor->x, "y", cursor->y, "hot_x",
                     cursor->hot_x, "hot_y", cursor->hot_y, "width", cursor->width, "height",
                     cursor->height, "image", buffer_text(&pixels));
}

bool cursor_from_json(struct cursor *cursor, const json_t *object, struct error *err)
{
    const char *image;
    AUTO_BUFFER struct buffer pixels = {0};
    if (json_unpack((json_t *)object, "{si si si si si si ss}", "x", &cursor->x, "y", &cursor->y,
                    "hot_x", &cursor->hot_x, "hot_y", &cursor->hot_y, "width", &cursor->width,
                    "height", &cursor->height, "image", &image) < 0 ||
        !cursor_valid(cursor) || cursor->x < 0 || cursor->x >= LIMIT_SCREEN_WIDTH ||
        cursor->y < 0 || cursor->y >= LIMIT_SCREEN_HEIGHT ||
        (*image && !crypto_base64_decode(&pixels, image, strlen(image))) ||
        pixels.length != cursor_size(cursor))
        return error_set(err, ERROR_BAD_REQUEST, "the recorded cursor is malformed");
    if (pixels.length > 0)
        memcpy(cursor->pixels, pixels.data, pixels.length);
    return true;
}

struct rect cursor_area(const struct cursor *cursor)
{
    return (struct rect){cursor->x - cursor->hot_x, cursor->y - cursor->hot_y, cursor->width,
                         cursor->height};
}

static uint32_t blend(uint32_t over, uint32_t under)
{
    uint32_t clear = 255 - (over >> 24);
    uint32_t result = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        uint32_t sum = (over >> shift & 255) + ((under >> shift & 255) * clear + 127) / 255;
        result |= MIN(sum, 255) << shift;
    }
    return result;
}

void cursor_draw(const struct cursor *cursor, uint32_t *pixels, struct rect area)
{
    struct rect shape = cursor_area(cursor);
    int right = MIN(shape.x + shape.width, area.x + area.width);
    int bottom = MIN(shape.y + shape.height, area.y + area.height);
    for (int y = MAX(shape.y, area.y); y < bottom; y++) {
        for (int x = MAX(shape.x, area.x); x < right; x++) {
            uint32_t *pixel = &pixels[(y - area.y) * area.width + x - area.x];
            *pixel = blend(cursor->pixels[(y - shape.y) * shape.width + x - shape.x], *pixel);
        }
    }
}
