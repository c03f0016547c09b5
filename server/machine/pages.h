/* A VM's memory. QEMU maps a sealed copy of its origin's privately, so the pages that the kernel
 * has copied for it are exactly those that the guest has changed. They are read from the process:
 * QEMU's own migration would read all of the memory, and allocate every hole in doing so. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* Returns the sealed memory of an origin. QEMU opens even copy-on-write memory for writing, so
 * given a file, one subverted QEMU could alter every other guest. */
int pages_load(const char *origin, struct error *err);

/* Writes to `file` the pages that `qemu`, whose guest is stopped, has changed in `memory`. With
 * `origin`, also those in which `memory` differs from its template's. */
bool pages_save(pid_t qemu, int memory, const char *origin, int file, struct error *err);
/* Writes the pages of `file` into a QEMU that has mapped `memory` and not yet run. */
bool pages_restore(pid_t qemu, int memory, int file, struct error *err);
