/* A snapshot's manifest says what it takes to resume it. docs/snapshot-format.md has its fields. */
#pragma once

#include "server/machine/driver.h"

bool manifest_write(const struct machine *machine, const char *snapshot, struct error *err);
/* One of a later version is an ERROR_UNSUPPORTED. */
json_t *manifest_read(const char *snapshot, struct error *err);
/* Can this Deskbox, QEMU and processor resume it? If not, an ERROR_UNSUPPORTED says why. */
bool manifest_check_host(const json_t *manifest, struct error *err);
/* The fields that an image's description has in common with it. */
json_t *manifest_description(const json_t *manifest);

/* {"model", "flags"} of the host's processor. With `-cpu host`, saved state fits no other. */
json_t *manifest_host_processor(void);
