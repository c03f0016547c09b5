/* A template is a VM that was booted once, until its desktop had painted, and then saved. It holds
 * no secret and no identity. */
#pragma once

#include "common/json.h"

/* The name of the cache entry that holds the template of a description, to be freed. It is made
 * if it is missing, which takes a minute or more under emulation. Adds "hardware",
 * "machine_type" and, under KVM, "processor" to the description. */
char *template_provide(json_t *description, const char *ca_pem, struct error *err);

/* Boots the guest of a prepared VM image once more, as the yardstick for cloning it. Returns the
 * milliseconds from power-on to a painted desktop, or -1. */
int64_t template_time_boot(const json_t *description, const char *ca_pem, struct error *err);
