#include "server/background.h"

#include "common/memory.h"
#include "common/timer.h"

#include <pthread.h>

struct background {
    uv_async_t finished; /* first, so that freeing the handle frees it all */
    pthread_t thread;
    bool has_thread;
    void (*work)(void *owner);
    void (*done)(void *owner);
    void *owner;
};

static void *run(void *argument)
{
    struct background *background = argument;
    background->work(background->owner);
    uv_async_send(&background->finished);
    return NULL;
}

static void on_finished(uv_async_t *handle)
{
    struct background *background = (struct background *)handle;
    if (background->has_thread)
        pthread_join(background->thread, NULL);
    if (background->done)
        background->done(background->owner);
    handle_free(handle);
}

void background_run(uv_loop_t *loop, void (*work)(void *owner), void (*done)(void *owner),
                    void *owner)
{
    struct background *background = NEW(struct background);
    *background = (struct background){.work = work, .done = done, .owner = owner};
    uv_async_init(loop, &background->finished, on_finished);
    background->has_thread = pthread_create(&background->thread, NULL, run, background) == 0;
    /* Out of threads, a stall is better than a session that is never cleared away. */
    if (!background->has_thread)
        run(background);
}
