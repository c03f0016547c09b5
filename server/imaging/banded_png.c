#include "server/imaging/banded_png.h"

#include "server/imaging/parallel.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <png.h>
#include <string.h>
#include <zlib.h>

#define BAND_HEIGHT PICTURE_TILE
#define DEFLATE_LEVEL 1
#define FIRST_BYTES 16
#define CHUNK_OVERHEAD 12
/* Packing writes whole vectors, and so a little past the end of a row, and a band that does not
 * compress grows by its block headers. */
#define SLACK 1024
/* For choosing a band's filter. */
#define SAMPLE_SPACING 7
#define GENTLE_STEP 16
#define SHARP_STEP_WEIGHT 2

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

struct png_band {
    struct buffer chunk;
    uint32_t adler; /* of the scanlines */
    size_t size;    /* likewise */
};

struct png_scratch {
    struct isal_zstream deflate;
    uint8_t level_buffer[ISAL_DEF_LVL1_DEFAULT];
    uint8_t *scanlines, *deflated;
};

/* An update that is under way. */
struct png_job {
    struct png_band *bands;
    const struct picture *picture;
    bool in_one_call;
    struct parallel *loop;
    struct png_scratch scratch[PARALLEL_LANES];
    int dirty[];
};

static int band_count(const struct banded_png *png)
{
    return howmany(png->height, BAND_HEIGHT);
}

/* A scanline is a filter's number and then RGB. */
static size_t scanlines_size(const struct picture *picture, int rows)
{
    return (1 + 3 * (size_t)picture->width) * (size_t)rows;
}

void banded_png_free(struct banded_png *png)
{
    for (int i = 0; i < band_count(png); i++)
        buffer_free(&png->bands[i].chunk);
    free(png->bands);
    *png = (struct banded_png){0};
}

static void on_png_write(png_structp writer, png_bytep data, size_t size)
{
    buffer_append(png_get_io_ptr(writer), data, size);
}

/* libpng aborts on an error. Only a lack of memory can cause one here. */
static png_structp writer_new(struct buffer *out)
{
    png_structp writer = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    if (!writer)
        abort();
    png_set_write_fn(writer, out, on_png_write, NULL);
    return writer;
}

/* libpng could write this chunk, but its checksum takes seven times as long as ISA-L's. */
static void write_idat(struct buffer *out, const uint8_t *data, size_t size)
{
    static const uint8_t TYPE[] = {'I', 'D', 'A', 'T'};
    buffer_reserve(out, size + CHUNK_OVERHEAD);
    buffer_put_u32(out, (uint32_t)size);
    buffer_append(out, TYPE, sizeof(TYPE));
    buffer_append(out, data, size);
    buffer_put_u32(out, crc32_gzip_refl(crc32_gzip_refl(0, TYPE, sizeof(TYPE)), data, size));
}

/* Writes `row` less `base` as RGB. That is PNG's Up filter when `base` is the row above. */
VECTORISED static void pack_row(uint8_t *out, const uint32_t *row, const uint32_t *base, int width)
{
    int x = 0;
    for (; x + 4 <= width; x += 4, out += 12) {
        bytes16 four = *(const bytes16 *)&row[x];
        if (base)
            four -= *(const bytes16 *)&base[x];
        *(bytes16 *)out =
            __builtin_shufflevector(four, four, 2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, 0, 0, 0, 0);
    }
    for (; x < width; x++)
        for (int shift = 16; shift >= 0; shift -= 8)
            *out++ = (uint8_t)((row[x] >> shift) - (base ? base[x] >> shift : 0));
}

/* A photograph changes gently from row to row, and the Up filter shrinks it by a quarter. Text
 * changes sharply, and is a fifth smaller unfiltered, because deflate then finds its letters. */
static bool rows_are_smooth(const struct picture *picture, int top, int bottom)
{
    int balance = 0;
    for (int y = top + 1; y < bottom; y += SAMPLE_SPACING) {
        for (int x = 0; x < picture->width; x += SAMPLE_SPACING) {
            int green = (uint8_t)(*picture_at(picture, x, y) >> 8);
            int step = abs(green - (uint8_t)(*picture_at(picture, x, y - 1) >> 8));
            balance += step > GENTLE_STEP ? -SHARP_STEP_WEIGHT : step > 0;
        }
    }
    return balance > 0;
}

VECTORISED static bool rows_equal(const uint32_t *row, const uint32_t *other, int width)
{
    for (int x = 0; x < width; x += PICTURE_TILE)
        if (!pixels_equal(row + x, other + x, MIN(PICTURE_TILE, width - x)))
            return false;
    return true;
}

/* A row that repeats the one above becomes zeros, which is what deflate gets through soonest. */
static size_t band_filter(const struct picture *picture, int band, uint8_t *out)
{
    int top = band * BAND_HEIGHT;
    int bottom = MIN(top + BAND_HEIGHT, picture->height);
    bool smooth = rows_are_smooth(picture, top, bottom);
    size_t row_size = scanlines_size(picture, 1);
    for (int y = top; y < bottom; y++, out += row_size) {
        const uint32_t *row = picture_at(picture, 0, y);
        bool repeats = y > top && rows_equal(row, row - picture->width, picture->width);
        const uint32_t *above = repeats || (smooth && y > top) ? row - picture->width : NULL;
        *out = above ? PNG_FILTER_VALUE_UP : PNG_FILTER_VALUE_NONE;
        if (repeats)
            memset(out + 1, 0, row_size - 1);
        else
            pack_row(out + 1, row, above, picture->width);
    }
    return scanlines_size(picture, bottom - top);
}

/* ISA-L 2.30 mixes the stream's address into the hash at a run's third byte, so the same input can
 * compress differently. Flushing the first few bytes on their own avoids that. */
static size_t scratch_deflate(struct png_scratch *scratch, size_t size, bool in_one_call)
{
    struct isal_zstream *stream = &scratch->deflate;
    (in_one_call ? isal_deflate_stateless_init : isal_deflate_init)(stream);
    stream->level = DEFLATE_LEVEL;
    stream->level_buf = scratch->level_buffer;
    stream->level_buf_size = sizeof(scratch->level_buffer);
    stream->next_in = scratch->scanlines;
    stream->next_out = scratch->deflated;
    stream->avail_out = (uint32_t)size + SLACK;
    if (!in_one_call) {
        stream->flush = SYNC_FLUSH;
        stream->avail_in = (uint32_t)MIN(size, FIRST_BYTES);
        isal_deflate(stream);
    }
    stream->flush = FULL_FLUSH;
    stream->avail_in = (uint32_t)size - stream->total_in;
    if ((in_one_call ? isal_deflate_stateless : isal_deflate)(stream) != COMP_OK ||
        stream->avail_out == 0)
        abort();
    return stream->total_out;
}

static void band_compress(void *context, int item, int lane)
{
    struct png_job *job = context;
    struct png_scratch *scratch = &job->scratch[lane];
    struct png_band *band = &job->bands[job->dirty[item]];
    band->size = band_filter(job->picture, job->dirty[item], scratch->scanlines);
    band->adler = isal_adler32(1, scratch->scanlines, band->size);
    buffer_clear(&band->chunk);
    write_idat(&band->chunk, scratch->deflated,
               scratch_deflate(scratch, band->size, job->in_one_call));
}

static bool band_changed(const struct picture *picture, int band, uint64_t since)
{
    for (int column = 0; column < picture->columns; column++)
        if (picture_tile_changed(picture, column, band, since))
            return true;
    return false;
}

void banded_png_start(struct banded_png *png, const struct picture *picture)
{
    if (png->job)
        return;
    if (png->width != picture->width || png->height != picture->height) {
        bool in_one_call = png->in_one_call;
        banded_png_free(png);
        png->in_one_call = in_one_call;
        png->width = picture->width;
        png->height = picture->height;
        png->bands = xcalloc((size_t)band_count(png), sizeof(*png->bands));
    }
    /* Not zeroed, so that a lane which is not used takes no memory. */
    struct png_job *job = png->job = xmalloc(sizeof(*job) + sizeof(int) * band_count(png));
    job->bands = png->bands;
    job->picture = picture;
    job->in_one_call = png->in_one_call;
    size_t room = scanlines_size(picture, BAND_HEIGHT) + SLACK;
    for (size_t lane = 0; lane < PARALLEL_LANES; lane++) {
        job->scratch[lane].scanlines = xmalloc(room);
        job->scratch[lane].deflated = xmalloc(room);
    }
    int count = 0;
    for (int band = 0; band < band_count(png); band++)
        if (band_changed(picture, band, png->generation))
            job->dirty[count++] = band;
    png->generation = picture->generation;
    job->loop = parallel_start(count, band_compress, job);
}

void banded_png_update(struct banded_png *png, const struct picture *picture)
{
    banded_png_start(png, picture);
    AUTO_FREE struct png_job *job = STEAL(png->job);
    parallel_finish(job->loop);
    for (size_t lane = 0; lane < PARALLEL_LANES; lane++) {
        free(job->scratch[lane].scanlines);
        free(job->scratch[lane].deflated);
    }
}

void banded_png_write(struct banded_png *png, const struct picture *picture, struct buffer *out)
{
    static const uint8_t ZLIB_HEADER[] = {0x78, 0x01};
    banded_png_update(png, picture);

    size_t size = 0;
    uLong adler = 1;
    for (const struct png_band *band = png->bands; band < png->bands + band_count(png); band++) {
        size += band->chunk.length;
        adler = adler32_combine(adler, band->adler, (z_off_t)band->size);
    }
    /* An empty final block, and the checksum. */
    uint8_t zlib_trailer[6] = {0x03, 0x00};
    png_save_uint_32(zlib_trailer + 2, (png_uint_32)adler);

    buffer_reserve(out, size + SLACK);
    png_structp writer = writer_new(out);
    png_infop info = png_create_info_struct(writer);
    png_set_IHDR(writer, info, (png_uint_32)png->width, (png_uint_32)png->height, 8,
                 PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(writer, info);
    write_idat(out, ZLIB_HEADER, sizeof(ZLIB_HEADER));
    for (const struct png_band *band = png->bands; band < png->bands + band_count(png); band++)
        buffer_append(out, band->chunk.data, band->chunk.length);
    write_idat(out, zlib_trailer, sizeof(zlib_trailer));
    png_write_chunk(writer, (png_const_bytep) "IEND", NULL, 0);
    png_destroy_write_struct(&writer, &info);
}
