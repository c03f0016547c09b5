/* Holds a container to its size where the kernel does not: memory without a cgroup, and a disk that
 * is a folder. It is a process beside runc, in the jail and outside the guest. It measures more
 * often the nearer the guest is to a limit, so a guest can be over one for a moment. */
#pragma once

#include <stdint.h>

/* A limit of 0 is not watched. */
struct watchdog_limits {
    uint64_t memory_bytes;
    uint64_t disk_bytes;
    const char *disk;   /* the folder of all that the guest writes */
    const char *report; /* a file that is kept at the bytes in use of it, as a uint64_t */
};

/* Call it in a process of its own, whose /proc shows the jail alone. It logs to stderr. */
__attribute__((noreturn)) void watchdog_run(const struct watchdog_limits *limits);
