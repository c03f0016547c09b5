/* A port on the guest's loopback address, which can tell the browser's connections from others. */
#pragma once

#include "common/error.h"
#include "common/timer.h"

struct listener {
    uint16_t number;
    size_t limit; /* of connections; the rest wait */
    /* Returns true if it has taken over `fd`, and then calls listener_release() when that closes.
     */
    bool (*on_connection)(void *owner, int fd, bool from_browser);
    void *owner;

    int fd;
    uv_poll_t poll;
    struct timer retry;
    size_t connections;
};

/* Fill in the first four fields before. It lasts as long as the agent. */
bool listener_start(struct listener *listener, uv_loop_t *loop, struct error *err);
void listener_release(void *listener);
