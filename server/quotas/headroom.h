/* Admission by free memory. */
#pragma once

#include "server/server.h"

/* Is there memory for `count` more machines, beside the sessions that are still starting? If not,
 * ERROR_AT_CAPACITY. */
bool headroom_admit(struct server *server, const char *isolation, const char *size, size_t count,
                    struct error *err);

/* The bytes that the host has available, or fewer if a cgroup above this process has a limit.
 * UINT64_MAX if nothing says. `root` is "" for the real /proc and /sys. */
uint64_t headroom_available(const char *root);
