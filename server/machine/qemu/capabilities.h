/* What this host's QEMU and processor offer a guest. */
#pragma once

#include "common/json.h"
#include "server/protocol/isolation.h"

/* Asks a QEMU, and returns {version, machine_type, machine_types}. The first type is the one for
 * new templates. For `kvm` there is also `processor`: {model, flags, features}, where `flags` lists
 * the host's own, and `features` says of each that QEMU knows whether a guest gets it. */
json_t *capabilities_query(enum isolation level, struct error *err);

/* What a manifest records of that `processor`: {model, features}, with those that a guest gets. */
json_t *capabilities_guest_processor(const json_t *processor);
/* Does `processor` have all that a saved guest has seen? If not, an ERROR_UNSUPPORTED says why. */
bool capabilities_check_processor(const json_t *processor, const json_t *saved, struct error *err);
