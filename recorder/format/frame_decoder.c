#include "recorder/format/frame_decoder.h"

#include "common/reader.h"
#include "recorder/format/frame.h"

#include <string.h>
#include <zstd.h>

/* A file with too few keyframes is refused, so that it cannot make one seek take minutes. */
#define WORK_TOLERANCE 4

struct frame_decoder {
    ZSTD_DCtx *stream;
    struct picture picture;
    bool has_keyframe;
    uint64_t work;
    struct buffer expanded;
    struct tile_entry *entries;
    int count;
    uint32_t *moved; /* shifted rows on their way to their new places */
};

struct frame_decoder *frame_decoder_new(void)
{
    struct frame_decoder *decoder = NEW(struct frame_decoder);
    decoder->stream = ZSTD_createDCtx();
    if (!decoder->stream)
        abort();
    ZSTD_DCtx_setParameter(decoder->stream, ZSTD_d_windowLogMax, FRAME_WINDOW_LOG);
    return decoder;
}

void frame_decoder_free(struct frame_decoder *decoder)
{
    ZSTD_freeDCtx(decoder->stream);
    picture_free(&decoder->picture);
    buffer_free(&decoder->expanded);
    free(decoder->entries);
    free(decoder->moved);
    free(decoder);
}

const struct picture *frame_decoder_picture(const struct frame_decoder *decoder)
{
    return &decoder->picture;
}

struct span frame_decoder_expanded(const struct frame_decoder *decoder)
{
    return span_of(&decoder->expanded);
}

static size_t pixel_count(const struct picture *picture)
{
    return (size_t)picture->width * (size_t)picture->height;
}

static bool start_over(struct frame_decoder *decoder, struct reader *reader)
{
    int width = reader_u16(reader);
    int height = reader_u16(reader);
    if (!width || !height || width > LIMIT_SCREEN_WIDTH || height > LIMIT_SCREEN_WIDTH ||
        width * height > LIMIT_SCREEN_WIDTH * LIMIT_SCREEN_HEIGHT)
        return false;

    struct picture *picture = &decoder->picture;
    if (width != picture->width || height != picture->height) {
        picture_resize(picture, width, height);
        decoder->entries = xreallocarray(decoder->entries, (size_t)picture->columns * picture->rows,
                                         sizeof(*decoder->entries));
        decoder->moved = xreallocarray(decoder->moved, pixel_count(picture), sizeof(uint32_t));
    }
    ZSTD_DCtx_reset(decoder->stream, ZSTD_reset_session_only);
    decoder->work = 0;
    return true;
}

static bool expand(struct frame_decoder *decoder, const struct reader *packed)
{
    const struct picture *picture = &decoder->picture;
    size_t most = sizeof(uint16_t) + (size_t)picture->columns * picture->rows * FRAME_ENTRY_SIZE +
                  pixel_count(picture) * TILE_PIXEL_SIZE;
    buffer_clear(&decoder->expanded);
    ZSTD_inBuffer input = {packed->data, packed->remaining, 0};
    uint8_t *room = buffer_reserve(&decoder->expanded, most + TILE_BLOCK_SLACK);
    ZSTD_outBuffer output = {room, most + 1, 0};
    size_t outcome = ZSTD_decompressStream(decoder->stream, &output, &input);
    decoder->expanded.length = output.pos;
    return !ZSTD_isError(outcome) && input.pos == input.size && output.pos <= most;
}

static bool entry_is_valid(const struct picture *picture, const struct tile_entry *entry,
                           enum record_kind kind)
{
    if (entry->index >= picture->columns * picture->rows || entry->coding > TILE_SMOOTH)
        return false;
    struct rect tile = tile_at(picture, entry->index);
    uint32_t copied = entry->rows ^ tile_all_rows(tile);
    if (!copied)
        return true;
    int first = __builtin_ctz(copied);
    int last = PICTURE_TILE - 1 - __builtin_clz(copied);
    return kind == RECORD_DELTA && last < tile.height && tile.y + first + entry->shift >= 0 &&
           tile.y + last + entry->shift < picture->height;
}

static bool read_entries(struct frame_decoder *decoder, struct reader *reader,
                         enum record_kind kind)
{
    int tiles = decoder->picture.columns * decoder->picture.rows;
    decoder->count = reader_u16(reader);
    if (decoder->count > tiles || (kind == RECORD_KEYFRAME && decoder->count < tiles))
        return false;
    for (int i = 0, next = 0; i < decoder->count; i++) {
        struct tile_entry *entry = &decoder->entries[i];
        entry->index = next + reader_u16(reader);
        entry->shift = (int16_t)reader_u16(reader);
        entry->rows = reader_u32(reader);
        entry->coding = reader_u8(reader);
        if (!entry_is_valid(&decoder->picture, entry, kind))
            return false;
        next = entry->index + 1;
        decoder->work += frame_work_of_tile(entry);
    }
    decoder->work += FRAME_WORK_EACH;
    return !reader->failed;
}

/* Copies the shifted rows of every tile from `source`, that many rows away or in the same place. */
static void copy_shifted(const struct frame_decoder *decoder, uint32_t *target,
                         const uint32_t *source, bool apply_shift, bool from_bottom)
{
    int stride = decoder->picture.width;
    for (int i = 0; i < decoder->count; i++) {
        const struct tile_entry *entry =
            &decoder->entries[from_bottom ? decoder->count - 1 - i : i];
        if (!entry->shift)
            continue;
        struct rect tile = tile_at(&decoder->picture, entry->index);
        int distance = apply_shift ? entry->shift * stride : 0;
        for (int j = 0; j < tile.height; j++) {
            int row = from_bottom ? tile.height - 1 - j : j;
            int at = (tile.y + row) * stride + tile.x;
            if (!(entry->rows >> row & 1))
                tile_copy_row(target + at, source + (at + distance), tile.width);
        }
    }
}

static void move_rows(struct frame_decoder *decoder)
{
    bool up = false, down = false;
    for (int i = 0; i < decoder->count; i++) {
        up |= decoder->entries[i].shift > 0;
        down |= decoder->entries[i].shift < 0;
    }
    /* A row may be overwritten before it is read. If all rows move the same way, copying in the
     * right order avoids that; otherwise they go through a buffer. */
    uint32_t *pixels = decoder->picture.pixels;
    if (up && down) {
        copy_shifted(decoder, decoder->moved, pixels, true, false);
        copy_shifted(decoder, pixels, decoder->moved, false, false);
    } else {
        copy_shifted(decoder, pixels, pixels, true, down);
    }
}

static bool read_blocks(struct frame_decoder *decoder, struct reader *reader,
                        enum tile_coding coding)
{
    for (int i = 0; i < decoder->count; i++) {
        const struct tile_entry *entry = &decoder->entries[i];
        if (entry->coding != coding || !entry->rows)
            continue;
        struct tile_block block;
        tile_block_init(&block, &decoder->picture, tile_at(&decoder->picture, entry->index),
                        entry->rows);
        const uint8_t *bytes = reader_bytes(reader, tile_block_size(&block));
        if (!bytes)
            return false;
        tile_block_unpack(&block, coding, bytes);
    }
    return true;
}

static bool decode(struct frame_decoder *decoder, enum record_kind kind, struct span content)
{
    struct reader packed = reader_of(content.data, content.size);
    if ((kind == RECORD_KEYFRAME && !start_over(decoder, &packed)) || !expand(decoder, &packed))
        return false;
    struct reader reader = reader_of(decoder->expanded.data, decoder->expanded.length);
    if (!read_entries(decoder, &reader, kind))
        return false;

    struct picture *picture = &decoder->picture;
    picture->generation++;
    for (int i = 0; i < decoder->count; i++)
        picture->changed[decoder->entries[i].index] = picture->generation;
    move_rows(decoder);
    return read_blocks(decoder, &reader, TILE_FLAT) && read_blocks(decoder, &reader, TILE_SMOOTH) &&
           reader_finished(&reader);
}

bool frame_decoder_apply(struct frame_decoder *decoder, enum record_kind kind, struct span content,
                         struct error *err)
{
    if (kind != RECORD_KEYFRAME &&
        (!decoder->has_keyframe ||
         decoder->work > WORK_TOLERANCE * frame_work_budget(&decoder->picture)))
        return error_set(err, ERROR_INTERNAL, "a frame has no keyframe near it");
    decoder->has_keyframe = decode(decoder, kind, content);
    return decoder->has_keyframe || error_set(err, ERROR_INTERNAL, "a frame is malformed");
}
