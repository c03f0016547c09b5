/* Holding a mutex until the end of a scope. */
#pragma once

#include "common/memory.h"

#include <pthread.h>

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

/* Fair locking, for a mutex that one thread takes again and again. A waiting thread holds
 * `turnstile`, so the thread that has just unlocked cannot take the mutex back first. */
static inline pthread_mutex_t *lock_take_in_turn(pthread_mutex_t *mutex, pthread_mutex_t *turnstile)
{
    pthread_mutex_lock(turnstile);
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(turnstile);
    return mutex;
}

DEFINE_CLEANUP(pthread_mutex_t, pthread_mutex_unlock)

#define HELD CLEANUP(pthread_mutex_unlock_cleanup) __attribute__((unused)) pthread_mutex_t *
#define HOLD(mutex) HELD held_ = lock_take(mutex)
#define HOLD_IN_TURN(mutex, turnstile) HELD held_in_turn_ = lock_take_in_turn(mutex, turnstile)
