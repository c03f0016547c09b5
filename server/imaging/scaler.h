/* Resamples pixels with a Catmull-Rom filter. When scaling down, the filter widens so that every
 * source pixel counts, which keeps thin strokes and small text. The arithmetic is in integers, so
 * every machine gives the same pixels. */
#pragma once

#include "common/memory.h"

/* For each output position along one direction, the source positions that make it. */
struct scaler_axis {
    int from, to; /* lengths */
    int taps;
    int *first;
    int32_t *weights; /* `taps` for each output position */
};

struct scaler {
    struct scaler_axis across, down;
};

void scaler_init(struct scaler *scaler, int from_width, int from_height, int to_width,
                 int to_height);
void scaler_free(struct scaler *scaler);

/* Makes output row `y` from `down.taps` source rows. `source` is the one numbered `down.first[y]`,
 * and the others follow it `stride` pixels apart. */
void scaler_row(const struct scaler *scaler, int y, const uint32_t *source, size_t stride,
                uint32_t *out);
