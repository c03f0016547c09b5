/* Remembers the lengths of the runs of asterisks that masked secrets, and detects such a run in a
 * request, since the site would store it as data. No I/O happens here. */
#pragma once

#include "common/buffer.h"

#define MASK_CHARACTER '*'
#define MASK_LENGTH_MAX 64 /* longer runs count as this long */

/* A zeroed struct holds no masks. */
struct masks {
    uint64_t lengths; /* bit n stands for a run of n + 1 */
};

/* The place that a search has reached in a stream. Zeroed, it is at the start. */
struct mask_search {
    unsigned run;    /* asterisks so far */
    unsigned escape; /* bytes so far of a %2A */
};

/* Records the length of each run of asterisks in `shown` that differs from `original`, including
 * any asterisks that were already next to it. */
void masks_note(struct masks *masks, const uint8_t *original, const uint8_t *shown, size_t size);
/* Whether a run of a noted length ends in this piece of a stream, plain or percent-encoded. */
bool masks_find(const struct masks *masks, struct mask_search *search, const void *piece,
                size_t size, bool last);
