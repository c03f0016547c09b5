/* Masks secrets' values in output that is passed on as it comes, also where a value spans pieces.
 *
 * The end of an unfinished line is held back for a moment, whatever it says. To hold back only what
 * starts like a value would let a command guess that value a letter at a time. If the rest of a
 * value comes later than that moment, only the rest is masked. */
#pragma once

#include "server/worker/call.h"

typedef void masker_output(void *owner, const uint8_t *data, size_t size);

struct masker {
    struct call *call;
    masker_output *on_output;
    void *owner;
    uint64_t hold_ms;
    struct buffer recent; /* the end of the output, as it came */
    struct buffer held;   /* the end of that, masked, which has not been passed on */
    struct timer timer;
};

void masker_init(struct masker *masker, struct call *call, masker_output *on_output, void *owner);
/* A terminal's echo cannot wait as long as other output. */
void masker_set_terminal(struct masker *masker);
/* Accepts a zeroed masker. */
void masker_free(struct masker *masker);
void masker_write(struct masker *masker, const uint8_t *data, size_t size);
/* Passes on what is held back. */
void masker_flush(struct masker *masker);
