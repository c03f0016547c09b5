#include "server/imaging/scaler.h"

#include "common/limits.h"
#include "server/imaging/parallel.h"

#include <assert.h>

#define KERNEL_RADIUS 2
#define DISTANCE_ONE 4096
#define WEIGHT_BITS 14
/* The first pass keeps this many bits below the point, and its overshoot, for the second. */
#define CARRIED_BITS 6

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef int32_t sums4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t sums8 __attribute__((vector_size(32), aligned(4), may_alias));

/* The Catmull-Rom curve at a distance of `x` / DISTANCE_ONE, in arbitrary units. */
static int64_t kernel(int64_t x)
{
    const int64_t one = DISTANCE_ONE;
    if (x < one)
        return (3 * x * x * x - 5 * one * x * x + 2 * one * one * one) / one;
    if (x < 2 * one)
        return (-x * x * x + 5 * one * x * x - 8 * one * one * x + 4 * one * one * one) / one;
    return 0;
}

/* Positions are pixel centres, in units of 1 / (2 * to) of a source pixel. */
static int64_t axis_kernel(const struct scaler_axis *axis, int source, int output)
{
    int64_t distance = (2LL * source + 1) * axis->to - (2LL * output + 1) * axis->from;
    return kernel(llabs(distance) * DISTANCE_ONE / (2LL * MAX(axis->from, axis->to)));
}

static void axis_init(struct scaler_axis *axis, int from, int to)
{
    int64_t reach = 2LL * KERNEL_RADIUS * MAX(from, to);
    int taps = (int)MIN(howmany(reach, to), from);
    *axis = (struct scaler_axis){
        .from = from,
        .to = to,
        .taps = taps,
        .first = xcalloc((size_t)to, sizeof(*axis->first)),
        .weights = xcalloc((size_t)to * (size_t)taps, sizeof(*axis->weights)),
    };
    for (int output = 0; output < to; output++) {
        int64_t start = (2LL * output + 1) * from - reach + to;
        int first = axis->first[output] = (int)MIN(MAX(start, 0) / (2LL * to), from - taps);
        int64_t total = 0;
        for (int tap = 0; tap < taps; tap++)
            total += axis_kernel(axis, first + tap, output);
        assert(total > 0);

        /* Rounding the running sum makes the weights add up exactly, so flat colours are kept. */
        int64_t running = 0;
        int32_t given = 0;
        for (int tap = 0; tap < taps; tap++) {
            running += axis_kernel(axis, first + tap, output);
            int32_t due = (int32_t)(running * (1 << WEIGHT_BITS) / total);
            axis->weights[output * taps + tap] = due - given;
            given = due;
        }
    }
}

void scaler_init(struct scaler *scaler, int from_width, int from_height, int to_width,
                 int to_height)
{
    assert(from_width <= LIMIT_SCREEN_WIDTH);
    axis_init(&scaler->across, from_width, to_width);
    axis_init(&scaler->down, from_height, to_height);
}

void scaler_free(struct scaler *scaler)
{
    free(scaler->across.first);
    free(scaler->across.weights);
    free(scaler->down.first);
    free(scaler->down.weights);
    *scaler = (struct scaler){0};
}

VECTORISED static void blend_down(int32_t *channels, int width, const uint32_t *source,
                                  size_t stride, const int32_t *weights, int taps)
{
    const int dropped = WEIGHT_BITS - CARRIED_BITS;
    int x = 0;
    for (; x + 2 <= width; x += 2) {
        sums8 sum = {0};
        for (int tap = 0; tap < taps; tap++) {
            const uint8_t *two = (const uint8_t *)&source[tap * stride + x];
            sum += (sums8){two[0], two[1], two[2], two[3], two[4], two[5], two[6], two[7]} *
                   weights[tap];
        }
        *(sums8 *)&channels[4 * x] = sum >> dropped;
    }
    for (int i = 4 * x; i < 4 * width; i++) {
        int32_t sum = 0;
        for (int tap = 0; tap < taps; tap++)
            sum += ((const uint8_t *)&source[tap * stride])[i] * weights[tap];
        channels[i] = sum >> dropped;
    }
}

VECTORISED static void blend_across(uint32_t *out, const int32_t *channels,
                                    const struct scaler_axis *axis)
{
    const int bits = WEIGHT_BITS + CARRIED_BITS;
    const int taps = axis->taps;
    for (int x = 0; x < axis->to; x++) {
        const sums4 *pixels = (const sums4 *)channels + axis->first[x];
        const int32_t *weights = &axis->weights[x * taps];
        sums4 sum = (sums4){0} + (1 << (bits - 1));
        for (int tap = 0; tap < taps; tap++)
            sum += pixels[tap] * weights[tap];
        /* Comparisons give all ones or all zeros, so these clamp the low byte. */
        sum >>= bits;
        bytes16 bytes = (bytes16)((sum & (sum > 0)) | (sum > 255));
        bytes =
            __builtin_shufflevector(bytes, bytes, 0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
        out[x] = (uint32_t)((sums4)bytes)[0];
    }
}

void scaler_row(const struct scaler *scaler, int y, const uint32_t *source, size_t stride,
                uint32_t *out)
{
    SCRATCH int32_t channels[4 * LIMIT_SCREEN_WIDTH];
    blend_down(channels, scaler->across.from, source, stride,
               &scaler->down.weights[y * scaler->down.taps], scaler->down.taps);
    blend_across(out, channels, &scaler->across);
}
