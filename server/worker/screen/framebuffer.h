/* Memory in which a container's X server puts the pixels that have been drawn, so that they need
 * not cross the link. The host makes it and seals its size, so reading it cannot fault. The guest
 * can write to it at any time, and so nothing is taken from it but a copy of pixels, for which any
 * bytes will do. */
#pragma once

#include "common/error.h"
#include "server/worker/screen/caret.h"

/* Zeroed, it is closed. */
struct framebuffer {
    const uint32_t *pixels;
};

/* Gives the file for the guest, which the caller closes, or -1. */
int framebuffer_open(struct framebuffer *framebuffer, struct error *err);
void framebuffer_close(struct framebuffer *framebuffer);
/* Drops the pages from this process's resident set until their next use. The contents stay. */
void framebuffer_drop_pages(const struct framebuffer *framebuffer);

/* The shared framebuffer holds `area`, which is whole tiles of `picture`, with no padding. This
 * copies the tiles that differ, and fills in `difference` if they are few enough for a caret. */
void framebuffer_take(const struct framebuffer *framebuffer, struct rect area,
                      struct picture *picture, struct difference *difference);
