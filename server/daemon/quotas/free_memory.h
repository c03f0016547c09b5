/* Admission by free memory. */
#pragma once

#include "server/daemon/store/database.h"
#include "server/protocol/isolation.h"

/* Is there memory for `count` more machines, beside the sessions that are still starting? If not,
 * ERROR_AT_CAPACITY. */
bool free_memory_admit(struct database *database, enum isolation level, const char *size,
                       size_t count, struct error *err);
/* The same for `needed` bytes, beside `promised` ones that others are about to take. */
bool free_memory_admit_bytes(struct database *database, uint64_t needed, uint64_t promised,
                             struct error *err);

/* The bytes that the host has available, or fewer if a cgroup above this process has a limit.
 * UINT64_MAX if nothing says. `root` is "" for the real /proc and /sys. */
uint64_t free_memory_available(const char *root);
