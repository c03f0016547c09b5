/* Whether the guest is still working on something. A screen that has stopped changing may only be
 * waiting for a processor, and no period of quiet is long enough for every load. */
#pragma once

#include <stdbool.h>

/* True if a thread of any other process is running, ready to run, or waiting for the disk. It reads
 * a file for each thread, since a container's load average is the host's. */
bool activity_found(void);
