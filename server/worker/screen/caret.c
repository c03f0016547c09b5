#include "server/worker/screen/caret.h"

#include <string.h>

/* A caret is a thin bar, or in a terminal a solid block that is taller than it is wide. */
#define BAR_WIDTH 2
#define BLOCK_WIDTH 16
#define MIN_HEIGHT 8
#define MAX_HEIGHT 96

void difference_add_row(struct difference *difference, const struct picture *picture,
                        struct rect row, const void *pixels)
{
    const uint8_t *pixel = pixels;
    for (int x = row.x; x < row.x + row.width; x++, pixel += sizeof(uint32_t)) {
        if (memcmp(pixel, picture_at(picture, x, row.y), 3) == 0)
            continue;
        difference->count++;
        difference->box = rect_around(difference->box, (struct rect){x, row.y, 1, 1});
    }
}

bool difference_is_caret(const struct difference *difference)
{
    int width = difference->box.width;
    int height = difference->box.height;
    if (height < MIN_HEIGHT || height > MAX_HEIGHT)
        return false;
    /* Where a caret crosses a letter, a pixel may keep its colour. */
    if (width <= BAR_WIDTH)
        return 2 * difference->count >= height;
    return width <= BLOCK_WIDTH && 2 * height >= 3 * width && height <= 3 * width &&
           10 * difference->count >= 9 * width * height;
}
