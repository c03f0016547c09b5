/* What the guest uses of its processors, its memory and its disk. */
#pragma once

#include "common/json.h"

/* {cpu_ms, memory_bytes, cache_bytes, disk_bytes}. The first only grows. A container has no kernel
 * of its own to ask, so its processes are added up. */
json_t *usage_measure(bool own_kernel);
