/* Memory in which a container's X server puts the pixels that have been drawn, so that they need
 * not cross the link. The host makes it and seals its size, so reading it cannot fault. The guest
 * can write to it at any time, and so nothing is taken from it but a copy of pixels, for which any
 * bytes will do. */
#pragma once

#include "common/error.h"
#include "server/screen/caret.h"

/* Zeroed, it is closed. */
struct hatch {
    const uint32_t *pixels;
};

/* Gives the file for the guest, which the caller closes, or -1. */
int hatch_open(struct hatch *hatch, struct error *err);
void hatch_close(struct hatch *hatch);
/* Gives up this process's share of the memory until the next use. What it holds stays. */
void hatch_rest(const struct hatch *hatch);

/* The hatch holds `area`, which is whole tiles of `picture`, with no padding. This copies the tiles
 * that differ, and fills in `difference` if they are few enough for a caret. */
void hatch_take(const struct hatch *hatch, struct rect area, struct picture *picture,
                struct difference *difference);
