#include "recorder/frame_encoder.h"

#include "recorder/frame.h"

#include <string.h>
#include <zstd.h>

enum {
    COMPRESSION_LEVEL = 1,
    COLOUR_MASK = 0xffffff,
    /* Looking for where a tile came from takes a pass down the screen, so a frame with new content
     * tries it for a sample of its tiles. */
    SEARCHES_MAX = 40,
    SEARCH_FROM_TILES = 8,
    SEARCH_MATCHES_MAX = 4,
    SHIFTS_MAX = 3,
};

struct frame_encoder {
    ZSTD_CCtx *stream;
    struct picture stored; /* the screen as a reader has it */
    uint64_t generation;   /* the picture's, at the last frame */
    uint64_t work;         /* of decoding all frames since the keyframe */
    bool needs_keyframe;
    struct tile_entry *entries;
    int count;
    int shifts[SHIFTS_MAX]; /* by which parts of this frame have scrolled */
    int shift_count;
};

struct frame_encoder *frame_encoder_new(void)
{
    struct frame_encoder *encoder = NEW(struct frame_encoder);
    encoder->stream = ZSTD_createCCtx();
    if (!encoder->stream)
        abort();
    ZSTD_CCtx_setParameter(encoder->stream, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(encoder->stream, ZSTD_c_windowLog, FRAME_WINDOW_LOG);
    return encoder;
}

void frame_encoder_free(struct frame_encoder *encoder)
{
    ZSTD_freeCCtx(encoder->stream);
    picture_free(&encoder->stored);
    free(encoder->entries);
    free(encoder);
}

void frame_encoder_restart(struct frame_encoder *encoder)
{
    encoder->needs_keyframe = true;
}

/* The stored picture keeps the top bytes as they came, so that rows compare with memcmp(). If only
 * those bytes change, a row is recorded again needlessly, and no less correctly. */
static bool row_matches(const struct frame_encoder *encoder, const struct picture *picture,
                        struct rect tile, int y, int shift)
{
    return y + shift >= 0 && y + shift < picture->height &&
           memcmp(picture_at(picture, tile.x, y), picture_at(&encoder->stored, tile.x, y + shift),
                  (size_t)tile.width * sizeof(uint32_t)) == 0;
}

static uint32_t differing_rows(const struct frame_encoder *encoder, const struct picture *picture,
                               struct rect tile, int shift)
{
    uint32_t rows = 0;
    for (int row = 0; row < tile.height; row++)
        if (!row_matches(encoder, picture, tile, tile.y + row, shift))
            rows |= 1U << row;
    return rows;
}

/* The row with the most changes of colour, which is the least likely to match by chance, or -1. */
static int busiest_row(const struct picture *picture, struct rect tile)
{
    int best = -1;
    int most = 3;
    for (int y = tile.y; y < tile.y + tile.height; y += 2) {
        const uint32_t *pixels = picture_at(picture, tile.x, y);
        int changes = 0;
        for (int x = 1; x < tile.width; x++)
            changes += pixels[x] != pixels[x - 1];
        if (changes > most) {
            most = changes;
            best = y;
        }
    }
    return best;
}

static bool has_known_shift(const struct frame_encoder *encoder, const struct picture *picture,
                            struct rect tile, int y)
{
    for (int i = 0; i < encoder->shift_count; i++)
        if (row_matches(encoder, picture, tile, y, encoder->shifts[i]))
            return true;
    return false;
}

/* Adds the shift at which the stored picture has the whole tile, if there is one. */
static void search_shift(struct frame_encoder *encoder, const struct picture *picture,
                         struct rect tile)
{
    int y = busiest_row(picture, tile);
    if (y < 0 || row_matches(encoder, picture, tile, y, 0) ||
        has_known_shift(encoder, picture, tile, y))
        return;
    int matches = 0;
    for (int shift = -y; y + shift < picture->height && matches < SEARCH_MATCHES_MAX; shift++) {
        if (!row_matches(encoder, picture, tile, y, shift))
            continue;
        matches++;
        if (!differing_rows(encoder, picture, tile, shift)) {
            encoder->shifts[encoder->shift_count++] = shift;
            return;
        }
    }
}

static void follow_scrolling(struct frame_encoder *encoder, const struct picture *picture)
{
    encoder->shift_count = 0;
    if (encoder->count < SEARCH_FROM_TILES)
        return;
    /* An odd step, lest the sample fall in a few columns. */
    int step = (encoder->count / SEARCHES_MAX) | 1;
    for (int i = 0; i < encoder->count && encoder->shift_count < SHIFTS_MAX; i += step)
        search_shift(encoder, picture, tile_at(picture, encoder->entries[i].index));

    for (int i = 0; i < encoder->count; i++) {
        struct tile_entry *entry = &encoder->entries[i];
        struct rect tile = tile_at(picture, entry->index);
        for (int j = 0; j < encoder->shift_count && entry->rows; j++) {
            uint32_t rows = differing_rows(encoder, picture, tile, encoder->shifts[j]);
            if (__builtin_popcount(rows) < __builtin_popcount(entry->rows)) {
                entry->shift = encoder->shifts[j];
                entry->rows = rows;
            }
        }
    }
}

static void list_changed_tiles(struct frame_encoder *encoder, const struct picture *picture)
{
    encoder->count = 0;
    for (int index = 0; index < picture->columns * picture->rows; index++) {
        if (picture->changed[index] <= encoder->generation)
            continue;
        uint32_t rows = differing_rows(encoder, picture, tile_at(picture, index), 0);
        if (rows)
            encoder->entries[encoder->count++] = (struct tile_entry){.index = index, .rows = rows};
    }
}

static void list_all_tiles(struct frame_encoder *encoder, const struct picture *picture)
{
    encoder->count = picture->columns * picture->rows;
    for (int index = 0; index < encoder->count; index++)
        encoder->entries[index] =
            (struct tile_entry){.index = index, .rows = tile_all_rows(tile_at(picture, index))};
}

static void gather_block(struct tile_block *block, const struct picture *picture,
                         const struct tile_entry *entry)
{
    struct rect tile = tile_at(picture, entry->index);
    block->width = tile.width;
    block->height = 0;
    for (int row = 0; row < tile.height; row++)
        if (entry->rows >> row & 1)
            memcpy(block->pixels + block->width * block->height++,
                   picture_at(picture, tile.x, tile.y + row),
                   (size_t)tile.width * sizeof(uint32_t));
}

/* In text, nearly every pixel is either like its neighbour or far from it. */
static enum tile_coding choose_coding(const struct tile_block *block)
{
    int near = 0;
    int seen = 0;
    for (int y = 0; y < block->height; y += 4) {
        const uint32_t *pixels = block->pixels + y * block->width;
        for (int x = 1; x < block->width; x++, seen++) {
            int step = (int)(pixels[x] >> 8 & 0xff) - (int)(pixels[x - 1] >> 8 & 0xff);
            near += ((pixels[x] ^ pixels[x - 1]) & COLOUR_MASK) && abs(step) < 16;
        }
    }
    return near * 3 > seen ? TILE_SMOOTH : TILE_FLAT;
}

/* Ends a zstd block, so that each part of a frame has statistics of its own. */
static void compress(struct frame_encoder *encoder, const struct buffer *part, struct buffer *out)
{
    ZSTD_inBuffer input = {part->data, part->length, 0};
    for (size_t pending = part->length; pending;) {
        size_t room = ZSTD_compressBound(part->length);
        ZSTD_outBuffer output = {buffer_reserve(out, room), room, 0};
        pending = ZSTD_compressStream2(encoder->stream, &output, &input, ZSTD_e_flush);
        if (ZSTD_isError(pending))
            abort(); /* out of memory */
        out->length += output.pos;
    }
}

static void write_tiles(struct frame_encoder *encoder, const struct picture *picture,
                        struct buffer *out)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer flat = {0};
    AUTO_BUFFER struct buffer smooth = {0};
    buffer_put_u16(&list, (uint16_t)encoder->count);
    for (int i = 0, next = 0; i < encoder->count; i++) {
        struct tile_entry *entry = &encoder->entries[i];
        if (entry->rows) {
            struct tile_block block;
            gather_block(&block, picture, entry);
            entry->coding = choose_coding(&block);
            struct buffer *part = entry->coding == TILE_FLAT ? &flat : &smooth;
            tile_block_pack(&block, entry->coding, buffer_reserve(part, tile_block_size(&block)));
            part->length += tile_block_size(&block);
        }
        buffer_put_u16(&list, (uint16_t)(entry->index - next));
        buffer_put_u16(&list, (uint16_t)entry->shift);
        buffer_put_u32(&list, entry->rows);
        buffer_put_u8(&list, (uint8_t)entry->coding);
        next = entry->index + 1;
        encoder->work += frame_work_of_tile(entry);
    }
    compress(encoder, &list, out);
    compress(encoder, &flat, out);
    compress(encoder, &smooth, out);
    encoder->work += FRAME_WORK_EACH;
}

static void store_tiles(struct frame_encoder *encoder, const struct picture *picture)
{
    for (int i = 0; i < encoder->count; i++) {
        struct rect tile = tile_at(picture, encoder->entries[i].index);
        for (int y = tile.y; y < tile.y + tile.height; y++)
            memcpy(picture_at(&encoder->stored, tile.x, y), picture_at(picture, tile.x, y),
                   (size_t)tile.width * sizeof(uint32_t));
    }
}

static void follow_size(struct frame_encoder *encoder, const struct picture *picture)
{
    if (picture->width == encoder->stored.width && picture->height == encoder->stored.height)
        return;
    picture_resize(&encoder->stored, picture->width, picture->height);
    encoder->entries = xreallocarray(encoder->entries, (size_t)picture->columns * picture->rows,
                                     sizeof(*encoder->entries));
    encoder->needs_keyframe = true;
}

bool frame_encoder_encode(struct frame_encoder *encoder, const struct picture *picture,
                          struct buffer *out, enum record_kind *kind)
{
    if (!picture->pixels)
        return false;
    follow_size(encoder, picture);
    list_changed_tiles(encoder, picture);
    encoder->generation = picture->generation;
    if (!encoder->count && !encoder->needs_keyframe)
        return false;

    if (encoder->needs_keyframe || encoder->work > frame_work_budget(picture)) {
        *kind = RECORD_KEYFRAME;
        encoder->needs_keyframe = false;
        encoder->work = 0;
        ZSTD_CCtx_reset(encoder->stream, ZSTD_reset_session_only);
        buffer_put_u16(out, (uint16_t)picture->width);
        buffer_put_u16(out, (uint16_t)picture->height);
        list_all_tiles(encoder, picture);
    } else {
        *kind = RECORD_DELTA;
        follow_scrolling(encoder, picture);
    }
    write_tiles(encoder, picture, out);
    store_tiles(encoder, picture);
    return true;
}
