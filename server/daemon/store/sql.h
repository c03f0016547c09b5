/* Runs SQL. Only the files of this folder include this. */
#pragma once

#include "server/daemon/store/database.h"
#include "server/protocol/limits.h"

/* The rows of `sessions` that still hold a machine. */
#define LIVE_SESSIONS "state IN ('starting', 'running', 'paused', 'sleeping')"

/* Runs one statement and returns its first column, one item for each row. Text in that column is
 * read as JSON. `arguments` is an array, or NULL, and is stolen; an object in it is bound as text.
 */
json_t *database_rows(struct database *database, const char *sql, json_t *arguments,
                      struct error *err);
/* The first row's item. With no row, ERROR_NOT_FOUND. */
json_t *database_row(struct database *database, const char *sql, json_t *arguments,
                     struct error *err);
/* The same, but with no row the error is `missing`. */
json_t *database_find(struct database *database, const char *sql, json_t *arguments,
                      const struct error *missing, struct error *err);
/* The first row of a query with one text argument, from memory until anything is next written. The
 * item is shared, and must not be changed. */
json_t *database_recall(struct database *database, const char *sql, const char *key,
                        struct error *err);
/* The number that a query gives, or -1. */
int64_t database_count(struct database *database, const char *sql, json_t *arguments,
                       struct error *err);
bool database_run(struct database *database, const char *sql, json_t *arguments, struct error *err);
/* One page of a table's documents, newest first: {items, next}. `where` is SQL of our own. */
json_t *database_page(struct database *database, const char *table, const char *where,
                      json_t *arguments, struct page page, struct error *err);

/* Writes now if it can, and otherwise defers the write. The second is not durable. */
bool database_defer(struct database *database, const char *sql, json_t *arguments);
bool database_defer_lightly(struct database *database, const char *sql, json_t *arguments);
/* Is this write deferred, with `key` as its first argument? */
bool database_is_deferred(const struct database *database, const char *sql, const char *key);

/* The tokens that are kept only in memory, by their ids. Borrowed. */
json_t *database_access_tokens(struct database *database);
