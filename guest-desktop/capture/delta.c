#include "guest-desktop/capture/delta.h"

#include <endian.h>
#include <string.h>

#define TILE_RECORD_MAX (6 + sizeof(uint32_t) * PICTURE_TILE * PICTURE_TILE)
/* Sending fewer changed tiles than this takes less time than searching for a scroll. */
#define SCROLL_MIN_TILES 16
#define SCROLL_PROBES 12

/* A tile of the grab that differs from what is shown. */
struct tile {
    int index;
    struct rect area;
    const uint32_t *pixels;
    size_t stride;
    bool scrolled;
};

void delta_free(struct delta *delta)
{
    picture_free(&delta->shown);
    buffer_free(&delta->messages);
    *delta = (struct delta){0};
}

/* Returns where the message starts, for message_end(). */
static size_t message_begin(struct buffer *out, enum screen_message type)
{
    buffer_put_u32(out, 0);
    buffer_put_u8(out, type);
    return out->length - 1;
}

static void message_end(struct buffer *out, size_t start)
{
    uint32_t length = htobe32((uint32_t)(out->length - start));
    memcpy(out->data + start - sizeof(length), &length, sizeof(length));
}

static const uint32_t *tile_row(const struct tile *tile, int y)
{
    return tile->pixels + (size_t)y * tile->stride;
}

/* A tile's rows are too far apart for the processor to see that the next tile's will be needed. */
static void prefetch_next_tile(const uint32_t *row)
{
    __builtin_prefetch(row + PICTURE_TILE);
    __builtin_prefetch(row + PICTURE_TILE + PICTURE_TILE / 2);
}

/* True if the tile is what `shown` has `shift` rows further down. */
static bool tile_matches(const struct tile *tile, const struct picture *shown, int shift)
{
    struct rect from = tile->area;
    from.y += shift;
    if (!picture_contains(shown, from))
        return false;
    for (int y = 0; y < from.height; y++) {
        prefetch_next_tile(tile_row(tile, y));
        prefetch_next_tile(picture_at(shown, from.x, from.y + y));
        if (!pixels_equal(tile_row(tile, y), picture_at(shown, from.x, from.y + y), from.width))
            return false;
    }
    return true;
}

static size_t find_changed(const struct picture *shown, const struct grab *grab, struct tile *tiles)
{
    struct rect area = grab->area;
    size_t count = 0;
    for (int y = 0; y < area.height; y += PICTURE_TILE) {
        for (int x = 0; x < area.width; x += PICTURE_TILE) {
            int column = (area.x + x) / PICTURE_TILE;
            int row = (area.y + y) / PICTURE_TILE;
            tiles[count] = (struct tile){
                .index = row * shown->columns + column,
                .area = picture_tile(shown, column, row),
                .pixels = &grab->pixels[y * area.width + x],
                .stride = (size_t)area.width,
            };
            count += !tile_matches(&tiles[count], shown, 0);
        }
    }
    return count;
}

/* A row that differs from the one above it and is not of one colour, or -1. */
static int tile_landmark(const struct tile *tile)
{
    for (int y = 1; y < tile->area.height; y++) {
        const uint32_t *row = tile_row(tile, y);
        if (!pixels_equal(row, tile_row(tile, y - 1), tile->area.width) &&
            !pixels_equal(row, row + 1, tile->area.width - 1))
            return y;
    }
    return -1;
}

/* The smallest shift at which the tile is found, or 0. */
static int tile_find(const struct tile *tile, int landmark, const struct picture *shown)
{
    for (int step = 2; step < 2 * shown->height; step++) {
        int shift = step % 2 ? -(step / 2) : step / 2;
        int y = tile->area.y + landmark + shift;
        if (y >= 0 && y < shown->height &&
            pixels_equal(tile_row(tile, landmark), picture_at(shown, tile->area.x, y),
                         tile->area.width) &&
            tile_matches(tile, shown, shift))
            return shift;
    }
    return 0;
}

/* Looks for a few tiles from all over the change, and takes the shift that most agree on. */
static int find_scroll(const struct picture *shown, const struct tile *tiles, size_t count)
{
    int shifts[SCROLL_PROBES] = {0};
    int best = 0;
    int best_votes = 0;
    for (size_t probe = 0; probe < SCROLL_PROBES && best_votes < SCROLL_PROBES / 3; probe++) {
        /* 7 shares no factor with the number of probes, so this visits every part, far apart. */
        size_t part = probe * 7 % SCROLL_PROBES;
        for (size_t i = part * count / SCROLL_PROBES; i < (part + 1) * count / SCROLL_PROBES; i++) {
            int landmark = tile_landmark(&tiles[i]);
            if (landmark >= 0) {
                shifts[probe] = tile_find(&tiles[i], landmark, shown);
                break;
            }
        }
        int votes = 0;
        for (size_t other = 0; other <= probe; other++)
            votes += shifts[probe] != 0 && shifts[other] == shifts[probe];
        if (votes > best_votes) {
            best = shifts[probe];
            best_votes = votes;
        }
    }
    return best;
}

static void write_scroll(struct delta *delta, struct tile *tiles, size_t count, int shift)
{
    struct buffer *out = &delta->messages;
    size_t start = message_begin(out, SCREEN_SCROLL);
    buffer_put_u16(out, (uint16_t)shift);
    size_t size = howmany((size_t)delta->shown.columns * (size_t)delta->shown.rows, 8);
    uint8_t *bitmap = memset(buffer_reserve(out, size), 0, size);
    out->length += size;
    for (struct tile *tile = tiles; tile < tiles + count; tile++) {
        tile->scrolled = tile_matches(tile, &delta->shown, shift);
        bitmap[tile->index / 8] |= (uint8_t)(tile->scrolled << tile->index % 8);
    }
    message_end(out, start);
}

/* A row that repeats the one above is left out, which takes care of blank space. */
static void write_tile(struct buffer *out, const struct tile *tile)
{
    uint32_t rows = 1;
    for (int y = 1; y < tile->area.height; y++) {
        prefetch_next_tile(tile_row(tile, y));
        if (!pixels_equal(tile_row(tile, y), tile_row(tile, y - 1), tile->area.width))
            rows |= 1U << y;
    }
    buffer_put_u16(out, (uint16_t)tile->index);
    buffer_put_u32(out, rows);
    for (int y = 0; y < tile->area.height; y++)
        if (rows >> y & 1)
            buffer_append(out, tile_row(tile, y), (size_t)tile->area.width * sizeof(uint32_t));
}

static void write_tiles(struct buffer *out, const struct tile *tiles, size_t count)
{
    for (size_t i = 0; i < count;) {
        if (tiles[i].scrolled) {
            i++;
            continue;
        }
        size_t start = message_begin(out, SCREEN_TILES);
        for (; i < count && out->length - start + TILE_RECORD_MAX <= SCREEN_MESSAGE_MAX; i++)
            if (!tiles[i].scrolled)
                write_tile(out, &tiles[i]);
        message_end(out, start);
    }
}

static void write_pixels(struct delta *delta, const struct grab *grab, bool resized)
{
    struct picture *shown = &delta->shown;
    if (resized)
        picture_resize(shown, grab->width, grab->height);
    struct rect area = grab->area;
    AUTO_FREE struct tile *tiles = xreallocarray(
        NULL, (size_t)howmany(area.width, PICTURE_TILE) * howmany(area.height, PICTURE_TILE),
        sizeof(*tiles));
    size_t count = find_changed(shown, grab, tiles);
    if (count == 0)
        return;
    int shift = count >= SCROLL_MIN_TILES && !resized ? find_scroll(shown, tiles, count) : 0;
    if (shift != 0)
        write_scroll(delta, tiles, count, shift);
    write_tiles(&delta->messages, tiles, count);

    for (int y = tiles[0].area.y; y < tiles[count - 1].area.y + tiles[count - 1].area.height; y++)
        memcpy(picture_at(shown, area.x, y), &grab->pixels[(y - area.y) * area.width],
               (size_t)area.width * sizeof(uint32_t));
}

static void write_size(struct buffer *out, int width, int height)
{
    size_t start = message_begin(out, SCREEN_SIZE);
    buffer_put_u16(out, (uint16_t)width);
    buffer_put_u16(out, (uint16_t)height);
    message_end(out, start);
}

static void write_area(struct buffer *out, struct rect area)
{
    size_t start = message_begin(out, SCREEN_AREA);
    buffer_put_u16(out, (uint16_t)area.x);
    buffer_put_u16(out, (uint16_t)area.y);
    buffer_put_u16(out, (uint16_t)area.width);
    buffer_put_u16(out, (uint16_t)area.height);
    message_end(out, start);
}

static void write_cursor(struct buffer *out, const struct cursor_shape *shape)
{
    size_t start = message_begin(out, SCREEN_CURSOR);
    buffer_put_u8(out, (uint8_t)shape->width);
    buffer_put_u8(out, (uint8_t)shape->height);
    buffer_put_u8(out, (uint8_t)shape->hot_x);
    buffer_put_u8(out, (uint8_t)shape->hot_y);
    buffer_append(out, shape->pixels, sizeof(uint32_t) * shape->width * shape->height);
    message_end(out, start);
}

bool delta_add(struct delta *delta, const struct grab *grab)
{
    size_t before = delta->messages.length;
    bool resized = grab->width != delta->width || grab->height != delta->height;
    delta->width = grab->width;
    delta->height = grab->height;
    if (resized)
        write_size(&delta->messages, grab->width, grab->height);
    if (grab->area.width > 0 && grab->pixels)
        write_pixels(delta, grab, resized);
    else if (grab->area.width > 0)
        write_area(&delta->messages, grab->area);
    if (grab->cursor)
        write_cursor(&delta->messages, grab->cursor);
    return delta->messages.length > before;
}

void delta_end(struct delta *delta, const struct grab *grab, uint32_t token, uint8_t working)
{
    struct buffer *out = &delta->messages;
    size_t start = message_begin(out, SCREEN_END);
    buffer_put_u32(out, token);
    buffer_put_u16(out, (uint16_t)grab->pointer_x);
    buffer_put_u16(out, (uint16_t)grab->pointer_y);
    buffer_put_u8(out, working);
    message_end(out, start);
}
