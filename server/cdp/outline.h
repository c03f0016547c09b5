/* Turns a frame's accessibility tree and layout, as Chromium gives them, into a short list of what
 * is in view. Pure. */
#pragma once

#include "common/memory.h"

#include <jansson.h>

struct box {
    double x, y, width, height;
};

/* Where a frame is on the screen. */
struct viewport {
    double x, y;     /* of its top left corner */
    struct box clip; /* the part that its ancestors leave in view */
};

struct outline {
    json_t *items; /* {role, name, value?, rect} */
    size_t max_items;
    bool truncated;
    /* Told of each frame in view within this one, by its element's backend node id. */
    void (*on_frame)(void *owner, json_int_t element, struct viewport viewport);
    void *owner;
};

/* Finds a frame's document in the result of DOMSnapshot.captureSnapshot. */
const json_t *outline_document(const json_t *snapshot, const char *frame_id);
/* `tree` is the result of Accessibility.getFullAXTree. */
void outline_add(struct outline *outline, const json_t *tree, const json_t *document,
                 struct viewport viewport);
