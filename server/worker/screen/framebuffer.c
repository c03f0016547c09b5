#include "server/worker/screen/framebuffer.h"

#include "common/screen_wire.h"
#include "server/imaging/parallel.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define COLUMNS_MAX howmany(LIMIT_SCREEN_WIDTH, PICTURE_TILE)

/* The result of comparing one row of tiles. */
struct band {
    int count;
    bool differs[COLUMNS_MAX];
    struct difference difference;
};

struct copy_job {
    const uint32_t *pixels;
    struct rect area;
    struct picture *picture;
    struct band *bands;
};

int framebuffer_open(struct framebuffer *framebuffer, struct error *err)
{
    AUTO_CLOSE int file = memfd_create("screen", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *pixels = MAP_FAILED;
    if (file >= 0 && ftruncate(file, SCREEN_FILE_SIZE) == 0 &&
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        pixels = mmap(NULL, SCREEN_FILE_SIZE, PROT_READ, MAP_SHARED, file, 0);
    if (pixels == MAP_FAILED) {
        error_errno(err, "cannot make memory to share with the guest");
        return -1;
    }
    framebuffer->pixels = pixels;
    return fd_steal(&file);
}

void framebuffer_close(struct framebuffer *framebuffer)
{
    if (framebuffer->pixels)
        munmap((void *)STEAL(framebuffer->pixels), SCREEN_FILE_SIZE);
}

void framebuffer_drop_pages(const struct framebuffer *framebuffer)
{
    if (framebuffer->pixels)
        madvise((void *)framebuffer->pixels, SCREEN_FILE_SIZE, MADV_DONTNEED);
}

static const uint32_t *source_row(const struct copy_job *copy, int y)
{
    return copy->pixels + (size_t)(y - copy->area.y) * (size_t)copy->area.width;
}

/* Row by row and not tile by tile, so that memory is read in order. */
VECTORISED static void band_compare(const struct copy_job *copy, int top, int bottom,
                                    struct band *band)
{
    int width = copy->area.width;
    int columns = howmany(width, PICTURE_TILE);
    for (int y = top; y < bottom && band->count < columns; y++) {
        const uint32_t *new = source_row(copy, y);
        const uint32_t *old = picture_at(copy->picture, copy->area.x, y);
        for (int column = 0, x = 0; column < columns; column++, x += PICTURE_TILE) {
            if (band->differs[column] ||
                pixels_equal(new + x, old + x, MIN(PICTURE_TILE, width - x)))
                continue;
            band->differs[column] = true;
            band->count++;
        }
    }
}

static void band_copy_row(const struct copy_job *copy, int y, struct band *band)
{
    int columns = howmany(copy->area.width, PICTURE_TILE);
    for (int column = 0; column < columns; column++) {
        int left = column * PICTURE_TILE;
        while (column < columns && band->differs[column])
            column++;
        struct rect run = {copy->area.x + left, y,
                           MIN(column * PICTURE_TILE, copy->area.width) - left, 1};
        if (run.width == 0)
            continue;
        if (band->count <= CARET_MAX_TILES)
            difference_add_row(&band->difference, copy->picture, run, source_row(copy, y) + left);
        memcpy(picture_at(copy->picture, run.x, y), source_row(copy, y) + left,
               sizeof(uint32_t) * run.width);
    }
}

static void band_take(void *context, int item, int lane)
{
    const struct copy_job *copy = context;
    struct band *band = &copy->bands[item];
    int top = copy->area.y + item * PICTURE_TILE;
    int bottom = MIN(top + PICTURE_TILE, copy->area.y + copy->area.height);
    band_compare(copy, top, bottom, band);
    for (int y = top; y < bottom && band->count > 0; y++)
        band_copy_row(copy, y, band);
}

void framebuffer_take(const struct framebuffer *framebuffer, struct rect area,
                      struct picture *picture, struct difference *difference)
{
    int rows = howmany(area.height, PICTURE_TILE);
    AUTO_FREE struct band *bands = xcalloc((size_t)rows, sizeof(*bands));
    parallel_for(rows, band_take, &(struct copy_job){framebuffer->pixels, area, picture, bands});

    int tiles = 0;
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < howmany(area.width, PICTURE_TILE); column++)
            if (bands[row].differs[column])
                picture_touch(picture, picture_tile(picture, area.x / PICTURE_TILE + column,
                                                    area.y / PICTURE_TILE + row));
        tiles += bands[row].count;
        difference->count += bands[row].difference.count;
        difference->box = rect_around(difference->box, bands[row].difference.box);
    }
    if (tiles > CARET_MAX_TILES)
        *difference = (struct difference){0};
}
