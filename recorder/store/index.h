/* One thread's connection to the SQLite index of the replay files. The index holds nothing that the
 * files do not, so one that is damaged or from another version is simply made again.
 *
 * As with a reader, the first failure sticks: later statements give no rows and change nothing, and
 * the caller checks once, with index_check(). */
#pragma once

#include "common/json.h"
#include "recorder/store/tokenizer.h"

#include <sqlite3.h>

#define INDEX_FILE "index.sqlite"

/* An event's row id is its replay's number followed by its seq, so that one replay's events are a
 * range of ids, in the full-text tables too. */
#define INDEX_SEQ_BITS 26
#define INDEX_SEQ_MAX ((INT64_C(1) << INDEX_SEQ_BITS) - 1)
#define INDEX_NUMBER_MAX (INT64_MAX >> INDEX_SEQ_BITS)

static inline int64_t index_event_id(int64_t replay, int64_t seq)
{
    return replay << INDEX_SEQ_BITS | MIN(seq, INDEX_SEQ_MAX);
}

#define INDEX_SEARCH_COLUMNS "words, actor, columnsize = 0, tokenize = " TOKENIZER_NAME
/* Stands in SQL for the full-text table of one shard; see shards.h. */
#define INDEX_SHARD "$shard"

struct index;

/* Makes sure that `path` is a usable index, empty if need be. Call it before any index_open(). */
bool index_prepare(const char *path, struct error *err);
struct index *index_open(const char *path, struct error *err);
/* Accepts NULL. */
void index_close(struct index *index);
DEFINE_CLEANUP(struct index, index_close)

/* `sql` is a literal, by whose address the statement is cached. `types` has a letter for each
 * argument: `i` int64_t, `s` a string or NULL, `j` a json_t or NULL, `k` 32 bytes. */
#define index_query(index, ...) index_query_shard(index, 0, __VA_ARGS__)
sqlite3_stmt *index_query_shard(struct index *index, int64_t shard, const char *sql,
                                const char *types, ...);
bool index_step(struct index *index, sqlite3_stmt *rows);
DEFINE_CLEANUP(sqlite3_stmt, sqlite3_reset)
#define AUTO_ROWS CLEANUP(sqlite3_reset_cleanup)

#define index_run(index, ...) index_drain(index, index_query(index, __VA_ARGS__))
#define index_run_shard(index, ...) index_drain(index, index_query_shard(index, __VA_ARGS__))
void index_drain(struct index *index, sqlite3_stmt *rows);

/* Reports the first failure since the last check, and rolls back its transaction. */
bool index_check(struct index *index, struct error *err);
/* Ends the transaction, if there is one, and forgets any failure. */
void index_roll_back(struct index *index);
/* Replaces all tables but the shards' with empty ones. */
void index_make_tables(struct index *index);

/* Takes the rows of a query that gives a number, and returns the first or -1. */
int64_t index_number(struct index *index, sqlite3_stmt *query);
/* A column as text, which is never NULL, and one that was bound with `j`. */
const char *index_text(sqlite3_stmt *rows, int column);
json_t *index_json(sqlite3_stmt *rows, int column);
/* Gives back free pages and empties the write-ahead log. Call it outside a transaction. */
void index_compact(struct index *index);
