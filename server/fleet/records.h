/* The records that a fleet shares, and their place in a node's database. A record is {kind,
 * project, name, document}. A token's `name` is its id, and it also has `hash` and `parent`; a
 * secret's document holds its value; a quota's `name` is its project; a node's document has
 * `address` and `life`. */
#pragma once

#include "server/server.h"

#define RECORDS_PREFIX "shared/"

/* The name of a record's variable. The caller frees it. */
char *record_variable(const char *kind, const char *project, const char *name);

/* `entries` is {VARIABLE: {index, record, fresh}}, where `fresh` marks those that have yet to be
 * stored. This makes the database agree with them, all at once. A token counts only while its
 * parent does, so one deletion revokes a family, even a child that is being made elsewhere. The
 * names of the variables that no longer count, and of tokens that expired long before `now_ms`, are
 * appended to `spent`. */
bool records_store(struct server *server, json_t *entries, int64_t now_ms, json_t *spent,
                   struct error *err);
/* How many rows the database has of the kinds that a fleet shares, or -1. */
int64_t records_count_stored(struct server *server, struct error *err);
