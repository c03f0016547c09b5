/* The records that a fleet shares, as its variables in Nomad. They are those of
 * server/daemon/store/records.h, and one for each node, whose document has `address` and `life`. */
#pragma once

#include "server/daemon/store/records.h"

#define RECORDS_PREFIX "shared/"

/* The name of a record's variable. The caller frees it. */
char *record_variable(const char *kind, const char *project, const char *name);

/* Makes the database agree with `entries`, which is {VARIABLE: {index, record, fresh}}. A token
 * counts only while its parent does, so one deletion revokes a family, even a child that is being
 * made elsewhere. The names of the variables that no longer count, and of tokens that expired long
 * before `now_ms`, are appended to `spent`. */
bool shared_store(struct records *records, json_t *entries, int64_t now_ms, json_t *obsolete,
                  struct error *err);
