/* Remembers the rows of asterisks that a session was shown in place of secrets, and recognises one
 * on its way back to a site, which would store it as data. No I/O happens here. */
#pragma once

#include "common/buffer.h"

#define MASK_CHARACTER '*'
#define MASK_LENGTH_MAX 64 /* longer rows count as this long */

/* Zeroed, there are none. */
struct masks {
    uint64_t lengths; /* bit n stands for a row of n + 1 */
};

/* The place that a search has reached in a stream. Zeroed, it is at the start. */
struct mask_search {
    unsigned row;    /* asterisks so far */
    unsigned escape; /* bytes so far of a %2A */
};

/* Notes each row in `shown` that differs from `original`, with the asterisks that adjoin it. */
void masks_note(struct masks *masks, const uint8_t *original, const uint8_t *shown, size_t size);
/* Whether a row of a noted length ends in this piece of a stream, plain or percent-encoded. */
bool masks_find(const struct masks *masks, struct mask_search *search, const void *piece,
                size_t size, bool last);
