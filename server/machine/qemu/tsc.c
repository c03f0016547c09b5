#include "server/machine/qemu/tsc.h"

#include <time.h>
#include <unistd.h>

enum {
    TRIES = 100,
    SPAN_US = 100000,
};

struct reading {
    uint64_t ticks, ns;
};

/* The counter and the clock at one moment: the try that was interrupted least. */
static struct reading read_both(void)
{
    struct reading best = {0};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        struct timespec now;
        uint64_t before = __builtin_ia32_rdtsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t took = __builtin_ia32_rdtsc() - before;
        if (took < least) {
            least = took;
            best.ticks = before + took / 2;
            best.ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
        }
    }
    return best;
}

uint64_t tsc_measure_khz(void)
{
    struct reading start = read_both();
    usleep(SPAN_US);
    struct reading end = read_both();
    return (uint64_t)((double)(end.ticks - start.ticks) * 1e6 / (double)(end.ns - start.ns));
}
