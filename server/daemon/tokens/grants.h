/* A token's grants: the policies, browser profiles, volumes and isolation levels that its sessions
 * may use. */
#pragma once

#include "server/protocol/fields.h"

/* Entries for a table of fields. */
/* clang-format off */
#define GRANT_FIELDS                                                                              \
    {"policies", FIELD_TEXT_LIST, "Those that its sessions may name; `web` by default", .max = 100}, \
    {"profiles", FIELD_TEXT_LIST, "Browser profiles that it may use; `crm-*` is all that start so", \
     .max = 100},                                                                                 \
    {"volumes", FIELD_TEXT_LIST, "Volumes that it may use; `job-*` is all that start so", .max = 100}, \
    {"isolation", FIELD_TEXT | FIELD_TEXT_LIST, "Levels that it may use beside the default"}
/* clang-format on */

/* Checks those fields' values, adds the default policy, and spells the levels as they are stored.
 */
bool grants_check(json_t *document, struct error *err);
