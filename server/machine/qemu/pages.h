/* A VM's memory. QEMU maps its origin's privately, so the pages that the kernel has allocated for
 * it are exactly those that the guest has changed and not given back. They are read from the
 * process: QEMU's own migration would read all of the memory. Each `key` is as in saved_file.h. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* A guest's memory within its QEMU. */
struct guest_memory {
    pid_t qemu;
    uintptr_t address;
    uint64_t size;
};

/* Returns the origin's map, as memory_map.h describes it. It is in RAM, and cannot be written. */
int pages_load(const char *origin, const char *key, struct error *err);

/* Writes to `folder` the pages that a stopped guest has changed. With `origin`, also those in which
 * that differs from its template. */
bool pages_save(const struct guest_memory *memory, const char *origin, const char *origin_key,
                const char *folder, const char *key, struct error *err);
/* Writes the pages in `folder` into a QEMU that has not yet run, and must not if this fails. */
bool pages_restore(const struct guest_memory *memory, const char *folder, const char *key,
                   struct error *err);
