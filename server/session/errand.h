/* What a worker asks of its keeper, one errand at a time, over a socket that keeps messages apart.
 * An errand is one byte, so that the keeper, which is not confined, has nothing to parse. */
#pragma once

#include "common/error.h"

#include <uv.h>

enum errand {
    ERRAND_REPLAY, /* gives the replay file, once */
    ERRAND_PAUSE,
    ERRAND_UNLOAD,
    ERRAND_RESUME,
    ERRAND_SAVE,  /* for the server to take as a snapshot */
    ERRAND_RESET, /* gives the new guest's link */
};

/* The keeper's side, which blocks. Taking one fails once the worker is gone. */
bool errand_take(int socket, enum errand *errand);
/* `failure` may be NULL, and `fd`, which is borrowed, -1. */
void errand_answer(int socket, int fd, const struct error *failure);

/* The worker's side. `done` comes later, and takes over `fd`. */
struct errands *errands_new(uv_loop_t *loop, int socket);
void errand_send(struct errands *errands, enum errand errand,
                 void (*done)(void *owner, int fd, const struct error *err), void *owner);
