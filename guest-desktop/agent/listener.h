/* A TCP port of the agent's, with a limit on its connections. */
#pragma once

#include "common/error.h"
#include "common/timer.h"

struct listener {
    uint16_t number;
    size_t limit; /* of connections; the rest wait */
    /* Returns true if it has taken over `fd`, and then calls listener_release() when that closes.
     */
    bool (*on_connection)(void *owner, int fd);
    void *owner;

    int fd;
    uv_poll_t poll;
    struct timer retry;
    size_t connections;
};

/* Listens on 127.0.0.1. Fill in the first four fields before. It lasts as long as the agent. */
bool listener_start(struct listener *listener, uv_loop_t *loop, struct error *err);
/* The same with a socket that is bound already, which it takes over even if it fails. */
bool listener_start_on(struct listener *listener, uv_loop_t *loop, int bound, struct error *err);
void listener_release(void *listener);
/* Whether the user `browser` made this connection to 127.0.0.1. */
bool listener_is_browser(const struct listener *listener, int fd);
