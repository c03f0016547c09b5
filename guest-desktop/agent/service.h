/* A program of the desktop that is started again whenever it exits. It lives inside its owner, for
 * as long as the agent does. */
#pragma once

#include "common/timer.h"
#include "guest-desktop/agent/child.h"

struct service_ops {
    /* It is starting, and `channel` is the owner's end of a socket on its descriptors 3 and 4. */
    void (*on_start)(void *owner, int channel);
    void (*on_exit)(void *owner);
};

struct service {
    struct reaper *reaper;
    const struct account *account;
    char *const *argv;
    const struct service_ops *ops; /* NULL for a program that needs no socket */
    void *owner;

    struct child child;
    struct timer restart;
    int64_t started_ms;
    int failures; /* early exits in a row */
    bool released;
};

/* Fill in the first five fields before. Does nothing the second time, unless it was released. */
void service_start(struct service *service);
/* Stops restarting the program when it exits. */
void service_release(struct service *service);
/* True if it exits again and again without doing its work. */
bool service_failing(const struct service *service);
