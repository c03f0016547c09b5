/* A template is a VM that was booted once, until its desktop had painted, and then saved. It holds
 * no secret and no identity. */
#pragma once

#include "common/error.h"

/* The name of the cache entry that holds the template of a description, to be freed. It is made
 * if it is missing, which takes a minute or more under emulation. */
char *template_provide(const json_t *description, const char *ca_pem, struct error *err);

/* Returns a sealed copy of a template's memory. QEMU opens even copy-on-write memory for writing,
 * so given the file itself, one subverted QEMU could alter every other guest. */
int template_load_memory(const char *entry, struct error *err);
