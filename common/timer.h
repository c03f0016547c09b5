/* A one-shot timer that lives inside its owner. libuv's handles must outlive their closing; this
 * keeps the handle elsewhere, so the owner can call timer_free() and then go at once, even from the
 * timer's own callback. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct timer {
    uv_timer_t *handle;
    void (*expired)(void *owner);
    void *owner;
};

void timer_init(struct timer *timer, uv_loop_t *loop, void (*expired)(void *owner), void *owner);
/* Starts the timer, or starts it over. */
void timer_start(struct timer *timer, uint64_t ms);
void timer_stop(struct timer *timer);
bool timer_running(const struct timer *timer);
/* Harmless on a zeroed or freed timer. */
void timer_free(struct timer *timer);

/* Closes any libuv handle that was allocated on its own, and frees it once libuv is done. */
void handle_free(void *handle);
