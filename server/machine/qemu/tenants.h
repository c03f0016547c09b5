/* What on this host could let one guest learn of another, although each has a VM of its own. */
#pragma once

#include "common/json.h"

/* Returns [{name, ok, detail}]. It reads /sys and /proc under `root`, which is "" but in tests. */
json_t *tenants_examine(const char *root);
