/* What a worker asks of its supervisor, one request at a time, over a socket that keeps messages
 * apart. A request is one byte, so that the supervisor, which is not confined, parses nothing. */
#pragma once

#include "common/error.h"

#include <uv.h>

#define SUPERVISOR_DIED "its supervisor process died"

enum supervisor_request {
    SUPERVISOR_REPLAY, /* gives the replay file, once */
    SUPERVISOR_PAUSE,
    SUPERVISOR_UNLOAD,
    SUPERVISOR_RESUME,
    SUPERVISOR_SAVE,  /* for the server to take as a snapshot */
    SUPERVISOR_RESET, /* gives the new guest's link */
};

/* The supervisor's side, which blocks. Taking one fails once the worker is gone. */
bool supervisor_request_take(int socket, enum supervisor_request *request);
/* `failure` may be NULL, and `fd`, which is borrowed, -1. */
void supervisor_request_answer(int socket, int fd, const struct error *failure);

/* The worker's side. `done` comes later, and takes over `fd`. */
struct supervisor_link *supervisor_link_new(uv_loop_t *loop, int socket);
bool supervisor_link_is_closed(const struct supervisor_link *supervisor);
void supervisor_request_send(struct supervisor_link *supervisor, enum supervisor_request request,
                             void (*done)(void *owner, int fd, const struct error *err),
                             void *owner);
