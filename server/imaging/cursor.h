/* The mouse cursor, which is never part of a picture: its shape, and where it points. */
#pragma once

#include "common/error.h"
#include "common/picture.h"
#include "common/screen_wire.h"

struct cursor {
    int x, y;                                                 /* the point on the screen */
    int hot_x, hot_y;                                         /* the same point within the shape */
    int width, height;                                        /* 0 while there is no shape */
    uint32_t pixels[SCREEN_CURSOR_EDGE * SCREEN_CURSOR_EDGE]; /* premultiplied ARGB, no padding */
};

/* True if the shape is empty, or fits and holds its hot spot. */
bool cursor_valid(const struct cursor *cursor);

/* What a screenshot's event keeps, so that a replay can draw the same cursor. */
json_t *cursor_to_json(const struct cursor *cursor);
bool cursor_from_json(struct cursor *cursor, const json_t *object, struct error *err);

/* The part of the screen that the shape covers. It may reach past the edges. */
struct rect cursor_area(const struct cursor *cursor);
/* Draws over `pixels`, which hold `area` of the screen with no padding. */
void cursor_draw(const struct cursor *cursor, uint32_t *pixels, struct rect area);
