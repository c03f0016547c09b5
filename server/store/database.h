/* The server's SQLite database; migrations.c gives its tables. Each row keeps a JSON
 * document beside the columns that it is looked up by. */
#pragma once

#include "common/json.h"
#include "server/store/durability.h"

struct database *database_open(uv_loop_t *loop, const char *data_dir, struct error *err);
/* Once the loop is idle. */
void database_close(struct database *database);
/* No write waits for the disk, and each survives a crash of the server. A durable one is also
 * synced at once, in the background. Others suit what a power cut ends anyway. */
void database_set_durable(struct database *database, bool durable);
/* Waits for the durable writes so far, and for a flush. False if there is nothing to wait for. */
bool database_await(struct database *database, struct disk_waiter *waiter);

/* Runs one statement and returns its first column, one item for each row. Text in that column is
 * read as JSON. `arguments` is an array, or NULL, and is stolen; an object in it is bound as text.
 */
json_t *database_rows(struct database *database, const char *sql, json_t *arguments,
                      struct error *err);
/* The first row's item. With no row, ERROR_NOT_FOUND. */
json_t *database_row(struct database *database, const char *sql, json_t *arguments,
                     struct error *err);
/* The same for a query with one text argument, answered from memory until anything is next written.
 * The server is the only writer. The item is shared, and must not be changed. */
json_t *database_recall(struct database *database, const char *sql, const char *key,
                        struct error *err);
bool database_run(struct database *database, const char *sql, json_t *arguments, struct error *err);

/* A write of something that has happened, and so cannot be refused. While the database is locked or
 * its disk full, such writes wait in memory, in order. Returns whether this one is stored. */
bool database_owe(struct database *database, const char *sql, json_t *arguments);
/* The same for a write that is not durable. */
bool database_owe_lightly(struct database *database, const char *sql, json_t *arguments);
/* Does such a write wait, with `key` as its first argument? */
bool database_owes(const struct database *database, const char *sql, const char *key);
/* Tries those again, and returns whether none is left. */
bool database_settle(struct database *database);
/* Goes on with whatever has had to wait. Call it now and then. */
void database_review(struct database *database);
/* Empties the write-ahead log, which has earlier versions of rows, now or once it can. */
void database_flush(struct database *database);
/* Fails once the file is damaged, as everything else then does. */
bool database_check(struct database *database, struct error *err);

/* One page of a table's documents, newest first: {items, next}. `where` is SQL of our own. */
json_t *database_page(struct database *database, const char *table, const char *where,
                      json_t *arguments, uint64_t cursor, size_t limit, struct error *err);
