#include "recorder/errand.h"

#include "recorder/lock.h"

#include <errno.h>

struct errand {
    void (*run)(void *owner);
    void *owner;
    pthread_t thread;
    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t changed;
    bool requested, running, stopping;
};

static bool await_request(struct errand *errand)
{
    HOLD(&errand->lock);
    errand->running = false;
    pthread_cond_broadcast(&errand->changed);
    while (!errand->requested && !errand->stopping)
        pthread_cond_wait(&errand->changed, &errand->lock);
    errand->running = errand->requested;
    errand->requested = false;
    return errand->running;
}

static void *serve(void *argument)
{
    struct errand *errand = argument;
    while (await_request(errand))
        errand->run(errand->owner);
    return NULL;
}

static void raise_flag(struct errand *errand, bool *flag)
{
    pthread_mutex_lock(&errand->lock);
    *flag = true;
    pthread_mutex_unlock(&errand->lock);
    pthread_cond_broadcast(&errand->changed);
}

struct errand *errand_new(void (*run)(void *owner), void *owner, struct error *err)
{
    AUTO_FREE struct errand *errand = NEW(struct errand);
    *errand = (struct errand){run, owner, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    errno = pthread_create(&errand->thread, NULL, serve, errand);
    if (errno) {
        error_errno(err, "cannot start a thread");
        return NULL;
    }
    return STEAL(errand);
}

void errand_free(struct errand *errand)
{
    if (!errand)
        return;
    raise_flag(errand, &errand->stopping);
    pthread_join(errand->thread, NULL);
    free(errand);
}

void errand_request(struct errand *errand)
{
    raise_flag(errand, &errand->requested);
}

void errand_recall(struct errand *errand)
{
    HOLD(&errand->lock);
    errand->requested = false;
    while (errand->running)
        pthread_cond_wait(&errand->changed, &errand->lock);
}
