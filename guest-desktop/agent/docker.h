/* Docker, in an image that has the recipe `docker`. The agent holds the daemon's socket and starts
 * the daemon for the first client, so that it belongs to no job and does not die with one. Its
 * containers count as the agent's work all the same. */
#pragma once

#include "common/error.h"
#include "common/timer.h"
#include "guest-desktop/agent/child.h"

struct docker {
    struct reaper *reaper;
    int fd;
    uv_poll_t poll;
    struct child daemon;
    struct timer retry;
};

/* Does nothing in an image without Docker. */
bool docker_listen(struct docker *docker, struct reaper *reaper, struct error *err);

/* Freezes or thaws every container, with those that start meanwhile. The daemon goes on. */
void docker_hold(bool held);
/* Whether some container has a process. */
bool docker_has_processes(void);
/* Whether some container has a process that is not frozen. */
bool docker_is_running(void);
