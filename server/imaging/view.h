/* A second picture that follows part of a first, scaled and with the cursor drawn in. An update
 * redoes only the bands whose source has changed. */
#pragma once

#include "server/imaging/cursor.h"
#include "server/imaging/scaler.h"

/* Zeroed, it is ready. It must be given the same source every time. */
struct view {
    struct picture picture;
    struct rect region;
    struct scaler scaler;
    uint64_t source_generation;
    struct rect cursor_area; /* where it was last drawn */
};

void view_free(struct view *view);

bool view_shows(const struct view *view, struct rect region, int width, int height);
/* `region` lies inside `source`. `cursor` may be NULL. */
void view_update(struct view *view, const struct picture *source, struct rect region, int width,
                 int height, const struct cursor *cursor);
