/* Waits until the focused program has handled the input that it was sent. For Chromium that takes
 * two steps, since the page has a queue of its own behind the window's. */
#pragma once

#include "server/worker/worker.h"

struct flush;

struct flush_result {
    bool in_page; /* a web page has the keyboard focus */
    /* The program may yet react for so long: from now, and from the end of the action. */
    int64_t wait_ms, after_action_ms;
    bool buttons_only; /* a page's dialog that takes no text has the focus */
};

/* Calls `done` later and once, unless it is cancelled. It has no timeout, and a program that cannot
 * be asked counts as done. */
/* A page then runs for `pause_ms` more, by its own clock. */
struct flush *flush_start(struct worker *worker, int64_t action_age_ms, int pause_ms,
                          void (*done)(void *owner, struct flush_result result), void *owner);
/* Only before `done`. Accepts NULL. */
void flush_cancel(struct flush *flush);
