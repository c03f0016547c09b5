#include "recorder/format/frame_encoder.h"

#include "recorder/format/frame.h"

#include <string.h>
#include <zstd.h>

enum {
    COMPRESSION_LEVEL = 1,
    /* Less than the format allows: the window stays in every worker's memory. */
    WINDOW_LOG = FRAME_WINDOW_LOG - 2,
    /* Tiles go to zstd in pieces that stay in the processor's cache. */
    PIECE_SIZE = 32 * 1024,
    /* Looking for where a tile came from takes a pass down the screen, so a frame with new content
     * tries it for a sample of its tiles. */
    SEARCHES_MAX = 20,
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
    struct buffer piece;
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
    ZSTD_CCtx_setParameter(encoder->stream, ZSTD_c_windowLog, WINDOW_LOG);
    return encoder;
}

void frame_encoder_free(struct frame_encoder *encoder)
{
    ZSTD_freeCCtx(encoder->stream);
    picture_free(&encoder->stored);
    free(encoder->entries);
    buffer_free(&encoder->piece);
    free(encoder);
}

void frame_encoder_restart(struct frame_encoder *encoder)
{
    encoder->needs_keyframe = true;
}

/* The stored picture keeps the top bytes as they came, so that rows compare with memcmp(). If only
 * those bytes change, a row is recorded again, which is wasteful but correct. */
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
    /* One pixel at an edge rules out most rows, and lets the processor read far ahead. */
    const uint32_t *row = picture_at(picture, tile.x, y);
    int edge = 1;
    while (row[edge] == row[0])
        edge++;
    int matches = 0;
    for (int shift = -y; y + shift < picture->height && matches < SEARCH_MATCHES_MAX; shift++) {
        if (*picture_at(&encoder->stored, tile.x + edge, y + shift) != row[edge] ||
            !row_matches(encoder, picture, tile, y, shift))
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
    /* The step is odd so that the sampled tiles do not all fall in a few columns. */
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

/* Compares row by row across a band of tiles, which reads memory in order. */
static void list_changed_in_band(struct frame_encoder *encoder, const struct picture *picture,
                                 int band)
{
    struct tile_entry *touched = encoder->entries + encoder->count;
    int count = 0, first = band * picture->columns;
    for (int column = 0; column < picture->columns; column++)
        if (picture_tile_changed(picture, column, band, encoder->generation))
            touched[count++] = (struct tile_entry){.index = first + column};

    int top = band * PICTURE_TILE;
    for (int row = 0; count && row < MIN(PICTURE_TILE, picture->height - top); row++)
        for (int i = 0; i < count; i++) {
            struct rect tile = {.x = (touched[i].index - first) * PICTURE_TILE};
            tile.width = MIN(PICTURE_TILE, picture->width - tile.x);
            touched[i].rows |= (uint32_t)!row_matches(encoder, picture, tile, top + row, 0) << row;
        }
    for (int i = 0; i < count; i++)
        if (touched[i].rows)
            encoder->entries[encoder->count++] = touched[i];
}

static void list_all_tiles(struct frame_encoder *encoder, const struct picture *picture)
{
    encoder->count = picture->columns * picture->rows;
    for (int index = 0; index < encoder->count; index++)
        encoder->entries[index] =
            (struct tile_entry){.index = index, .rows = tile_all_rows(tile_at(picture, index))};
}

/* ZSTD_e_flush ends a block, so that each part of a frame has statistics of its own. */
static void compress_piece(struct frame_encoder *encoder, ZSTD_EndDirective how, struct buffer *out)
{
    ZSTD_inBuffer input = {encoder->piece.data, encoder->piece.length, 0};
    size_t pending;
    do {
        size_t room = ZSTD_CStreamOutSize();
        ZSTD_outBuffer output = {buffer_reserve(out, room), room, 0};
        pending = ZSTD_compressStream2(encoder->stream, &output, &input, how);
        if (ZSTD_isError(pending))
            abort(); /* out of memory */
        out->length += output.pos;
    } while (input.pos < input.size || (pending && how == ZSTD_e_flush));
    buffer_clear(&encoder->piece);
}

static void write_entries(struct frame_encoder *encoder, const struct picture *picture,
                          struct buffer *out)
{
    struct buffer *list = &encoder->piece;
    buffer_put_u16(list, (uint16_t)encoder->count);
    for (int i = 0, next = 0; i < encoder->count; i++) {
        struct tile_entry *entry = &encoder->entries[i];
        struct tile_block block;
        tile_block_init(&block, picture, tile_at(picture, entry->index), entry->rows);
        entry->coding = tile_block_choose_coding(&block);
        buffer_put_u16(list, (uint16_t)(entry->index - next));
        buffer_put_u16(list, (uint16_t)entry->shift);
        buffer_put_u32(list, entry->rows);
        buffer_put_u8(list, (uint8_t)entry->coding);
        next = entry->index + 1;
        encoder->work += frame_work_of_tile(entry);
    }
    compress_piece(encoder, ZSTD_e_flush, out);
    encoder->work += FRAME_WORK_EACH;
}

static void write_blocks(struct frame_encoder *encoder, const struct picture *picture,
                         enum tile_coding coding, struct buffer *out)
{
    struct buffer *piece = &encoder->piece;
    for (int i = 0; i < encoder->count; i++) {
        const struct tile_entry *entry = &encoder->entries[i];
        if (entry->coding != coding)
            continue;
        struct tile_block block;
        tile_block_init(&block, picture, tile_at(picture, entry->index), entry->rows);
        size_t size = tile_block_size(&block);
        tile_block_pack(&block, coding, buffer_reserve(piece, size + TILE_BLOCK_SLACK));
        piece->length += size;
        if (piece->length >= PIECE_SIZE)
            compress_piece(encoder, ZSTD_e_continue, out);
    }
    compress_piece(encoder, ZSTD_e_flush, out);
}

/* Copies the changed tiles to the stored picture, adjacent ones in one run. */
static void store_tiles(struct frame_encoder *encoder, const struct picture *picture)
{
    const struct tile_entry *entries = encoder->entries;
    for (int i = 0, end; i < encoder->count; i = end) {
        struct rect run = tile_at(picture, entries[i].index);
        for (end = i + 1;
             end < encoder->count && entries[end].index == entries[end - 1].index + 1 &&
             run.x + run.width < picture->width;
             end++)
            run.width += tile_at(picture, entries[end].index).width;
        for (int y = run.y; y < run.y + run.height; y++)
            memcpy(picture_at(&encoder->stored, run.x, y), picture_at(picture, run.x, y),
                   (size_t)run.width * sizeof(uint32_t));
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

int frame_encoder_backlog(const struct frame_encoder *encoder, const struct picture *picture)
{
    int tiles = 0;
    for (int index = 0; index < picture->columns * picture->rows; index++)
        tiles += picture->changed[index] > encoder->generation;
    return tiles;
}

bool frame_encoder_encode(struct frame_encoder *encoder, const struct picture *picture,
                          struct buffer *out, enum record_kind *kind)
{
    if (!picture->pixels)
        return false;
    follow_size(encoder, picture);
    encoder->count = 0;
    for (int band = 0; band < picture->rows; band++)
        list_changed_in_band(encoder, picture, band);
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
    store_tiles(encoder, picture);
    write_entries(encoder, picture, out);
    write_blocks(encoder, picture, TILE_FLAT, out);
    write_blocks(encoder, picture, TILE_SMOOTH, out);
    return true;
}
