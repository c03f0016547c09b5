/* Where a text is in a replay: the events that hold it, and the screen that may show it. Pixels are
 * not read, so the screen counts from when the text may first have been there to the end: scrolling
 * or going back can show it again with no event to say so. This blocks. */
#pragma once

#include "recorder/store/playback.h"
#include "recorder/store/text_pattern.h"

#include <stdatomic.h>

#define OCCURRENCES_MAX 10000 /* events */

struct occurrences {
    json_t *events;        /* {seq, time, at_ms, type, actor, annotation?, part}, oldest first */
    struct stretch screen; /* it has no frames if none may show the text */
    const char *cause;     /* of the screen's start */
    json_t *remains;       /* the names of the places that hold it and cannot be erased */
};

/* Fills a zeroed `found`. It gives up once `stopping` is set. */
bool occurrences_find(struct occurrences *found, struct playback *playback,
                      const struct text_pattern *pattern, const atomic_bool *stopping,
                      struct error *err);
void occurrences_free(struct occurrences *found);
#define AUTO_OCCURRENCES CLEANUP(occurrences_free)

/* {events, screen, remains}, as the API gives it. */
json_t *occurrences_describe(const struct occurrences *found);
