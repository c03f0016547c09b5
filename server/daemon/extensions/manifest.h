/* An extension's manifest.json, and which of the things that it may ask for can be approved. */
#pragma once

#include "server/daemon/extensions/package.h"

/* Gives {title, version, permissions, hosts, injects}, or says why it cannot be approved. Optional
 * permissions count like the others. `injects` is whether it can run its content scripts itself. */
json_t *manifest_check(const struct package *package, struct error *err);
