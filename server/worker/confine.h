/* A worker's confinement: user, mount, pid, ipc and uts namespaces of its own, no capabilities, and
 * a list of allowed system calls. It keeps the host's network, because it is the session's proxy.
 */
#pragma once

#include <sys/types.h>

/* Where the confined process finds the one folder that it may write. */
#define CONFINED_FOLDER "/work"

/* Runs `body` in a confined child, which has this process's descriptors and sees `work` as
 * CONFINED_FOLDER. This process exits as `body` does, and both die with its parent. */
__attribute__((noreturn)) void confine_run(const char *work, int (*body)(void *argument),
                                           void *argument);
/* Wipes the server's environment, which may hold credentials, once `body` has read its settings. */
void confine_forget_environment(void);
