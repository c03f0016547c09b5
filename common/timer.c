#include "common/timer.h"

#include "common/memory.h"

static void on_expired(uv_timer_t *handle)
{
    struct timer *timer = handle->data;
    timer->expired(timer->owner);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

void timer_init(struct timer *timer, uv_loop_t *loop, void (*expired)(void *owner), void *owner)
{
    *timer = (struct timer){.handle = NEW(uv_timer_t), .expired = expired, .owner = owner};
    uv_timer_init(loop, timer->handle);
    timer->handle->data = timer;
}

void timer_start(struct timer *timer, uint64_t ms)
{
    /* libuv's cached time does not advance during a callback, and some callbacks are slow enough
     * (encoding a whole screen) that the timer would fire early. */
    if (ms > 0)
        uv_update_time(timer->handle->loop);
    uv_timer_start(timer->handle, on_expired, ms, 0);
}

void timer_stop(struct timer *timer)
{
    uv_timer_stop(timer->handle);
}

bool timer_running(const struct timer *timer)
{
    return timer->handle && uv_is_active((const uv_handle_t *)timer->handle);
}

void timer_free(struct timer *timer)
{
    handle_free(STEAL(timer->handle));
}

void handle_free(void *handle)
{
    if (handle)
        uv_close(handle, on_closed);
}
