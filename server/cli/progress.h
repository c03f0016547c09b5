/* One line on stderr that shows that long work goes on. It appears only on a terminal, and only
 * once the work has taken half a second. */
#pragma once

#include "common/memory.h"

struct progress {
    const char *label;
    int64_t started_ms, drawn_ms;
    bool wanted;
};

#define AUTO_PROGRESS CLEANUP(progress_end)

struct progress progress_start(const char *label);
/* In bytes; 0 is unknown. Call it as often as is handy. */
void progress_show(struct progress *progress, uint64_t done, uint64_t total);
/* Wipes the line. */
void progress_end(struct progress *progress);
