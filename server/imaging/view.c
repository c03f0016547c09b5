#include "server/imaging/view.h"

#include "server/imaging/parallel.h"

#include <string.h>

struct redraw {
    const struct view *view;
    const struct picture *source;
    const struct cursor *cursor;
    int *dirty;
};

void view_free(struct view *view)
{
    picture_free(&view->picture);
    scaler_free(&view->scaler);
    *view = (struct view){0};
}

bool view_shows(const struct view *view, struct rect region, int width, int height)
{
    return memcmp(&view->region, &region, sizeof(region)) == 0 && view->picture.width == width &&
           view->picture.height == height;
}

static bool view_scales(const struct view *view)
{
    return view->picture.width != view->region.width || view->picture.height != view->region.height;
}

static struct rect band_area(const struct view *view, int band)
{
    struct rect area = picture_tile(&view->picture, 0, band);
    area.width = view->picture.width;
    return area;
}

/* The part of the source that a band is made from. */
static struct rect band_source(const struct view *view, int band)
{
    struct rect area = band_area(view, band);
    const struct scaler_axis *down = &view->scaler.down;
    if (view_scales(view)) {
        area.height = down->first[area.y + area.height - 1] + down->taps - down->first[area.y];
        area.y = down->first[area.y];
    }
    return (struct rect){view->region.x, view->region.y + area.y, view->region.width, area.height};
}

static bool overlap(struct rect a, struct rect b)
{
    return MAX(a.x, b.x) < MIN(a.x + a.width, b.x + b.width) &&
           MAX(a.y, b.y) < MIN(a.y + a.height, b.y + b.height);
}

static bool area_changed(const struct picture *picture, struct rect area, uint64_t since)
{
    for (int row = area.y / PICTURE_TILE; row * PICTURE_TILE < area.y + area.height; row++)
        for (int column = area.x / PICTURE_TILE; column * PICTURE_TILE < area.x + area.width;
             column++)
            if (picture_tile_changed(picture, column, row, since))
                return true;
    return false;
}

static void band_draw(void *context, int item, int lane)
{
    const struct redraw *redraw = context;
    const struct view *view = redraw->view;
    struct rect area = band_area(view, redraw->dirty[item]);
    struct rect from = band_source(view, redraw->dirty[item]);
    const uint32_t *pixels = picture_at(redraw->source, from.x, from.y);
    size_t stride = (size_t)redraw->source->width;

    AUTO_FREE uint32_t *with_cursor = NULL;
    if (redraw->cursor && overlap(cursor_area(redraw->cursor), from)) {
        with_cursor = xreallocarray(NULL, (size_t)from.width * from.height, sizeof(uint32_t));
        for (int y = 0; y < from.height; y++)
            memcpy(&with_cursor[y * from.width], &pixels[y * stride], sizeof(*pixels) * from.width);
        cursor_draw(redraw->cursor, with_cursor, from);
        pixels = with_cursor;
        stride = (size_t)from.width;
    }
    const int *first = view->scaler.down.first;
    for (int y = area.y; y < area.y + area.height; y++) {
        uint32_t *out = picture_at(&view->picture, 0, y);
        if (view_scales(view))
            scaler_row(&view->scaler, y, &pixels[(first[y] - first[area.y]) * stride], stride, out);
        else
            memcpy(out, &pixels[(y - area.y) * stride], sizeof(*out) * area.width);
    }
}

void view_update(struct view *view, const struct picture *source, struct rect region, int width,
                 int height, const struct cursor *cursor)
{
    if (!view_shows(view, region, width, height)) {
        picture_resize(&view->picture, width, height);
        view->region = region;
        view->source_generation = 0;
        scaler_free(&view->scaler);
        if (view_scales(view))
            scaler_init(&view->scaler, region.width, region.height, width, height);
    }

    struct rect cursor_now = cursor ? cursor_area(cursor) : (struct rect){0};
    AUTO_FREE int *dirty = xcalloc((size_t)view->picture.rows, sizeof(*dirty));
    int count = 0;
    for (int band = 0; band < view->picture.rows; band++) {
        struct rect from = band_source(view, band);
        if (area_changed(source, from, view->source_generation) || overlap(from, cursor_now) ||
            overlap(from, view->cursor_area)) {
            dirty[count++] = band;
            picture_touch(&view->picture, band_area(view, band));
        }
    }
    parallel_for(count, band_draw, &(struct redraw){view, source, cursor, dirty});
    view->source_generation = source->generation;
    view->cursor_area = cursor_now;
}
