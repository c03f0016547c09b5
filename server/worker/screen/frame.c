#include "server/worker/screen/frame.h"

#include "common/limits.h"

#include <string.h>

#define FIRST 1U
#define AFTER(kind) (1U << SCREEN_##kind)

struct tile {
    int index;
    struct rect area;
    uint32_t rows; /* those that are sent; the others repeat the row above */
    const uint8_t *pixels;
};

void frame_free(struct frame *frame)
{
    buffer_free(&frame->scrolled);
    buffer_free(&frame->tiles);
    memset(frame, 0, sizeof(*frame));
}

static void frame_lay_out(struct frame *frame, int width, int height)
{
    frame->layout = (struct picture){
        .width = width,
        .height = height,
        .columns = howmany(width, PICTURE_TILE),
        .rows = howmany(height, PICTURE_TILE),
    };
}

static struct rect tile_area(const struct picture *layout, int index)
{
    return picture_tile(layout, index % layout->columns, index / layout->columns);
}

static bool is_set(const uint8_t *bitmap, int index)
{
    return bitmap[index / 8] >> index % 8 & 1;
}

/* Checking */

static bool read_size(struct frame *frame, struct reader *reader)
{
    int width = reader_u16(reader);
    int height = reader_u16(reader);
    frame_lay_out(frame, width, height);
    frame->resized = true;
    return width > 0 && width <= LIMIT_SCREEN_WIDTH && height > 0 && height <= LIMIT_SCREEN_HEIGHT;
}

static bool read_scroll(struct frame *frame, struct reader *reader)
{
    int tiles = frame->layout.columns * frame->layout.rows;
    size_t size = howmany((size_t)tiles, 8);
    frame->shift = (int16_t)reader_u16(reader);
    const uint8_t *bitmap = reader_bytes(reader, size);
    if (!bitmap || frame->shift == 0)
        return false;
    for (int index = 0; index < tiles; index++) {
        struct rect from = tile_area(&frame->layout, index);
        from.y += frame->shift;
        if (is_set(bitmap, index) && !picture_contains(&frame->layout, from))
            return false;
    }
    buffer_append(&frame->scrolled, bitmap, size);
    return true;
}

static bool read_tile(const struct picture *layout, struct reader *reader, struct tile *tile)
{
    tile->index = reader_u16(reader);
    tile->rows = reader_u32(reader);
    if (reader->failed || tile->index >= layout->columns * layout->rows)
        return false;
    tile->area = tile_area(layout, tile->index);
    if (!(tile->rows & 1) || (uint64_t)tile->rows >> tile->area.height != 0)
        return false;
    tile->pixels =
        reader_bytes(reader, sizeof(uint32_t) * tile->area.width * __builtin_popcount(tile->rows));
    return tile->pixels != NULL;
}

/* Tiles come in order, each once, which is what bounds a frame. */
static bool read_tiles(struct frame *frame, struct reader *reader)
{
    struct reader records = *reader;
    do {
        struct tile tile;
        if (!read_tile(&frame->layout, reader, &tile) || tile.index < frame->next_tile)
            return false;
        frame->next_tile = tile.index + 1;
        frame->tile_count++;
    } while (reader->remaining > 0);
    buffer_append(&frame->tiles, records.data, records.remaining);
    return true;
}

static bool on_tile_edge(int at, int end)
{
    return at % PICTURE_TILE == 0 || at == end;
}

static bool read_area(struct frame *frame, struct reader *reader)
{
    struct rect *area = &frame->area;
    area->x = reader_u16(reader);
    area->y = reader_u16(reader);
    area->width = reader_u16(reader);
    area->height = reader_u16(reader);
    return picture_contains(&frame->layout, *area) && on_tile_edge(area->x, 0) &&
           on_tile_edge(area->y, 0) && on_tile_edge(area->x + area->width, frame->layout.width) &&
           on_tile_edge(area->y + area->height, frame->layout.height);
}

static bool read_cursor(struct frame *frame, struct reader *reader)
{
    struct cursor *cursor = &frame->cursor;
    cursor->width = reader_u8(reader);
    cursor->height = reader_u8(reader);
    cursor->hot_x = reader_u8(reader);
    cursor->hot_y = reader_u8(reader);
    size_t size = sizeof(uint32_t) * cursor->width * cursor->height;
    if (!cursor_valid(cursor) || reader->remaining != size)
        return false;
    if (size > 0)
        memcpy(cursor->pixels, reader_bytes(reader, size), size);
    frame->has_shape = true;
    return true;
}

static bool read_end(struct frame *frame, struct reader *reader)
{
    frame->token = reader_u32(reader);
    int x = reader_u16(reader);
    int y = reader_u16(reader);
    frame->working = reader_u8(reader);
    /* The pointer can be outside for a moment when the screen shrinks. */
    frame->cursor.x = MIN(x, frame->layout.width - 1);
    frame->cursor.y = MIN(y, frame->layout.height - 1);
    return true;
}

enum parse_status frame_add(struct frame *frame, const struct picture *picture,
                            const struct framebuffer *framebuffer, const uint8_t *message,
                            size_t size, struct error *err)
{
    static const struct {
        const char *name;
        bool (*read)(struct frame *frame, struct reader *reader);
        unsigned after; /* the kinds that it may follow */
    } KINDS[] = {
        [SCREEN_SIZE] = {"SIZE", read_size, FIRST},
        [SCREEN_SCROLL] = {"SCROLL", read_scroll, FIRST | AFTER(SIZE)},
        [SCREEN_TILES] = {"TILES", read_tiles, FIRST | AFTER(SIZE) | AFTER(SCROLL) | AFTER(TILES)},
        [SCREEN_AREA] = {"AREA", read_area, FIRST | AFTER(SIZE)},
        [SCREEN_CURSOR] = {"CURSOR", read_cursor, ~(AFTER(CURSOR) | AFTER(END))},
        [SCREEN_END] = {"END", read_end, ~AFTER(END)},
    };
    if (frame->latest == 0)
        frame_lay_out(frame, picture->width, picture->height);

    struct reader reader = reader_of(message, size);
    enum screen_message type = reader_u8(&reader);
    if (type >= ARRAY_SIZE(KINDS) || !KINDS[type].name) {
        error_set(err, ERROR_GUEST_FAILED, "message type %u is unknown", type);
    } else if (type == SCREEN_AREA && !framebuffer->pixels) {
        error_set(err, ERROR_GUEST_FAILED, "an AREA message needs shared memory");
    } else if (!(KINDS[type].after >> frame->latest & 1)) {
        error_set(err, ERROR_GUEST_FAILED, "a %s message is out of order", KINDS[type].name);
    } else if (!KINDS[type].read(frame, &reader) || !reader_finished(&reader)) {
        error_set(err, ERROR_GUEST_FAILED, "a %s message is malformed", KINDS[type].name);
    } else {
        frame->latest = type;
        return type == SCREEN_END ? PARSE_DONE : PARSE_NEED_MORE;
    }
    return PARSE_ERROR;
}

/* Applying */

static void scroll_row(struct picture *picture, const uint8_t *bitmap, int y, int shift)
{
    int first = y / PICTURE_TILE * picture->columns;
    for (int column = 0; column < picture->columns; column++) {
        int left = column * PICTURE_TILE;
        while (column < picture->columns && is_set(bitmap, first + column))
            column++;
        int right = MIN(column * PICTURE_TILE, picture->width);
        if (right > left)
            memcpy(picture_at(picture, left, y), picture_at(picture, left, y + shift),
                   sizeof(uint32_t) * (right - left));
    }
}

static void apply_scroll(const struct frame *frame, struct picture *picture)
{
    /* Go in the direction that reads each row before it is overwritten. */
    for (int i = 0; i < picture->height; i++)
        scroll_row(picture, frame->scrolled.data, frame->shift > 0 ? i : picture->height - 1 - i,
                   frame->shift);
    for (int index = 0; index < picture->columns * picture->rows; index++)
        if (is_set(frame->scrolled.data, index))
            picture_touch(picture, tile_area(picture, index));
}

/* `difference` may be NULL. */
static void apply_tiles(const struct frame *frame, struct picture *picture,
                        struct difference *difference)
{
    struct reader reader = reader_of(frame->tiles.data, frame->tiles.length);
    for (struct tile tile; reader.remaining > 0 && read_tile(picture, &reader, &tile);) {
        size_t row_size = sizeof(uint32_t) * tile.area.width;
        const uint8_t *pixels = tile.pixels;
        for (int y = 0; y < tile.area.height; y++) {
            struct rect row = {tile.area.x, tile.area.y + y, tile.area.width, 1};
            if (y > 0 && tile.rows >> y & 1)
                pixels += row_size;
            if (difference)
                difference_add_row(difference, picture, row, pixels);
            memcpy(picture_at(picture, row.x, row.y), pixels, row_size);
        }
        picture_touch(picture, tile.area);
    }
}

struct mirror_change frame_apply(struct frame *frame, struct picture *picture,
                                 const struct framebuffer *framebuffer, struct cursor *cursor)
{
    uint64_t before = picture->generation;
    if (frame->resized)
        picture_resize(picture, frame->layout.width, frame->layout.height);
    if (frame->shift != 0)
        apply_scroll(frame, picture);
    bool small = picture->generation == before && frame->tile_count <= CARET_MAX_TILES;
    struct difference difference = {0};
    if (frame->area.width > 0)
        framebuffer_take(framebuffer, frame->area, picture, &difference);
    else
        apply_tiles(frame, picture, small ? &difference : NULL);

    struct mirror_change change = {
        .pixels = picture->generation != before,
        .caret = small && difference_is_caret(&difference),
        .shape = frame->has_shape,
        .moved = cursor->x != frame->cursor.x || cursor->y != frame->cursor.y,
    };
    if (frame->has_shape)
        *cursor = frame->cursor;
    cursor->x = frame->cursor.x;
    cursor->y = frame->cursor.y;

    frame->latest = 0;
    frame->resized = frame->has_shape = false;
    frame->shift = frame->tile_count = frame->next_tile = 0;
    frame->area = (struct rect){0};
    buffer_clear(&frame->scrolled);
    buffer_clear(&frame->tiles);
    return change;
}
