/* Whether the guest is still working on something. A screen that has stopped changing may only be
 * waiting for a processor, and no period of quiet is long enough for every load. */
#pragma once

#include <stdint.h>

/* The `working` byte of a frame's END. It is 0 unless a thread of another process is running, ready
 * to run, or waiting for the disk. Otherwise it also says how lately a graphical program started.
 * This reads a file for each thread, since a container's load average is the host's. */
uint8_t activity_probe(void);
