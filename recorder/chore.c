#include "recorder/chore.h"

#include "recorder/lock.h"

#include <errno.h>

struct chore {
    void (*run)(void *owner);
    void *owner;
    pthread_t thread;
    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t changed;
    bool requested, running, stopping;
};

static bool await_request(struct chore *chore)
{
    HOLD(&chore->lock);
    chore->running = false;
    pthread_cond_broadcast(&chore->changed);
    while (!chore->requested && !chore->stopping)
        pthread_cond_wait(&chore->changed, &chore->lock);
    chore->running = chore->requested;
    chore->requested = false;
    return chore->running;
}

static void *serve(void *argument)
{
    struct chore *chore = argument;
    while (await_request(chore))
        chore->run(chore->owner);
    return NULL;
}

static void raise_flag(struct chore *chore, bool *flag)
{
    pthread_mutex_lock(&chore->lock);
    *flag = true;
    pthread_mutex_unlock(&chore->lock);
    pthread_cond_broadcast(&chore->changed);
}

struct chore *chore_new(void (*run)(void *owner), void *owner, struct error *err)
{
    AUTO_FREE struct chore *chore = NEW(struct chore);
    *chore = (struct chore){run, owner, .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    errno = pthread_create(&chore->thread, NULL, serve, chore);
    if (errno) {
        error_errno(err, "cannot start a thread");
        return NULL;
    }
    return STEAL(chore);
}

void chore_free(struct chore *chore)
{
    if (!chore)
        return;
    raise_flag(chore, &chore->stopping);
    pthread_join(chore->thread, NULL);
    free(chore);
}

void chore_request(struct chore *chore)
{
    raise_flag(chore, &chore->requested);
}

void chore_recall(struct chore *chore)
{
    HOLD(&chore->lock);
    chore->requested = false;
    while (chore->running)
        pthread_cond_wait(&chore->changed, &chore->lock);
}
