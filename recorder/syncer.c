#include "recorder/syncer.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

struct syncer {
    int fd;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool requested;
    bool stopping;
    atomic_int failure;
};

static bool await_request(struct syncer *syncer)
{
    pthread_mutex_lock(&syncer->lock);
    while (!syncer->requested && !syncer->stopping)
        pthread_cond_wait(&syncer->wake, &syncer->lock);
    bool requested = syncer->requested;
    syncer->requested = false;
    pthread_mutex_unlock(&syncer->lock);
    return requested;
}

static void *run(void *argument)
{
    struct syncer *syncer = argument;
    while (await_request(syncer))
        if (TEMP_FAILURE_RETRY(fdatasync(syncer->fd)) < 0 && !syncer->failure)
            syncer->failure = errno;
    return NULL;
}

static void raise_flag(struct syncer *syncer, bool *flag)
{
    pthread_mutex_lock(&syncer->lock);
    *flag = true;
    pthread_cond_signal(&syncer->wake);
    pthread_mutex_unlock(&syncer->lock);
}

struct syncer *syncer_new(int fd, struct error *err)
{
    AUTO_FREE struct syncer *syncer = NEW(struct syncer);
    syncer->fd = fd;
    pthread_mutex_init(&syncer->lock, NULL);
    pthread_cond_init(&syncer->wake, NULL);
    errno = pthread_create(&syncer->thread, NULL, run, syncer);
    if (errno) {
        error_errno(err, "cannot start a thread");
        return NULL;
    }
    return STEAL(syncer);
}

void syncer_free(struct syncer *syncer)
{
    if (!syncer)
        return;
    raise_flag(syncer, &syncer->stopping);
    pthread_join(syncer->thread, NULL);
    pthread_cond_destroy(&syncer->wake);
    pthread_mutex_destroy(&syncer->lock);
    free(syncer);
}

void syncer_request(struct syncer *syncer)
{
    raise_flag(syncer, &syncer->requested);
}

int syncer_failure(struct syncer *syncer)
{
    return syncer->failure;
}
