/* A worker's confinement: user, mount, pid, ipc and uts namespaces of its own, no capabilities, and
 * a list of allowed system calls. It keeps the host's network, because it is the session's proxy.
 */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* Where the jailed process finds the one folder that it may write. */
#define CONFINED_FOLDER "/work"

/* Runs `body` in a jailed child, which keeps stderr and the `count` descriptors of `kept`, and dies
 * with its parent. Returns a process that exits as `body` does, or -1. */
pid_t confine_start(const char *work, const int *kept, size_t count, int (*body)(void *argument),
                    void *argument, struct error *err);
/* Wipes the server's environment, which may hold credentials, once `body` has read its settings. */
void confine_forget_environment(void);
