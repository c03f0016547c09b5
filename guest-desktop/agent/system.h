/* The system set-up that falls to process 1: loopback, run-time folders, clock and host name. */
#pragma once

#include "common/error.h"

/* For Xvfb's -fbdir: in memory, and readable by root alone. */
#define FRAMEBUFFER_FOLDER "/dev/shm/deskbox-screen"

bool system_start(struct error *err);

/* Takes `time_ms`, `entropy` and `hostname` from a hello. The clock and the kernel's randomness are
 * touched, and the disk grown to its quota, only if the guest has a kernel of its own. */
bool system_identify(const json_t *hello, bool own_kernel, struct error *err);
