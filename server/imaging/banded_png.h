/* A PNG kept as horizontal bands. Each band is a deflate run that refers to nothing before it, in
 * an IDAT chunk of its own, so only those whose tiles have changed are compressed again. */
#pragma once

#include "common/buffer.h"
#include "common/picture.h"

/* Zeroed, it is ready. It must be given the same picture every time. */
struct banded_png {
    bool in_one_call; /* the first encoding, which screenshots in older replays have */
    int width, height;
    uint64_t generation;
    struct png_band *bands;
    struct png_job *job;
};

void banded_png_free(struct banded_png *png);
/* Compresses what has changed, which banded_png_write() would otherwise do. */
void banded_png_update(struct banded_png *png, const struct picture *picture);
/* Starts an update on other threads. The picture must not change before the next update or
 * write. */
void banded_png_start(struct banded_png *png, const struct picture *picture);
void banded_png_write(struct banded_png *png, const struct picture *picture, struct buffer *out);
