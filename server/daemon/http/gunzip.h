/* Inflates a gzip body a piece at a time, so that a small one cannot fill the memory or hold the
 * loop. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <zlib.h>

#define GUNZIP_PIECE_MAX ((size_t)64 * 1024)

/* Zero it, and set `most`. */
struct gunzip {
    uint64_t most, total; /* of what comes out */
    bool opened, whole;
    z_stream stream;
};

/* Consumes some of `input`, and appends up to GUNZIP_PIECE_MAX to `out`. Call it until `input` is
 * empty and nothing comes out. */
bool gunzip_step(struct gunzip *gunzip, struct buffer *input, struct buffer *out,
                 struct error *err);
/* Fails if the body was cut short. */
bool gunzip_finish(const struct gunzip *gunzip, struct error *err);
void gunzip_free(struct gunzip *gunzip);
