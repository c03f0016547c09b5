#include "recorder/store/index.h"

#include "common/crypto.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/store/tokenizer.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdarg.h>
#include <unistd.h>

#define INDEX_VERSION "6"
#define STATEMENTS_MAX 128
/* This process's writers hold a mutex, so only a checkpoint waits for its other connections. */
#define BUSY_TIMEOUT_MS 1000
#define CHECKPOINT_TIMEOUT_MS 10000

static const char SCHEMA[] =
    "DROP TABLE IF EXISTS replays; DROP TABLE IF EXISTS events; DROP TABLE IF EXISTS frames;"
    "DROP TABLE IF EXISTS shards; DROP TABLE IF EXISTS scrub_due;"
    "DROP TABLE IF EXISTS annotations; DROP TABLE IF EXISTS actors;"
    "CREATE TABLE replays (number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, project TEXT,"
    "    session TEXT, started_ms INTEGER, ended_ms INTEGER, frames INTEGER, problem TEXT,"
    /* where the scanner stopped */
    "    size INTEGER, records INTEGER, seq INTEGER, time_ms INTEGER, hash BLOB, phase INTEGER,"
    "    worker BLOB, archived INTEGER DEFAULT 0, borrowed_ms INTEGER DEFAULT 0,"
    /* the sum of its annotations, and what the last verification found */
    "    annotated TEXT, alteration TEXT);"
    "CREATE INDEX replays_unarchived ON replays (number) WHERE archived != size;"
    "CREATE INDEX replays_borrowed ON replays (number) WHERE borrowed_ms > 0;"
    "CREATE INDEX replays_by_project ON replays (project, number);"
    "CREATE TABLE events (id INTEGER PRIMARY KEY, position INTEGER, time_ms INTEGER, type TEXT,"
    "    actor TEXT, erased INTEGER);"
    "CREATE TABLE frames (replay INTEGER, time_ms INTEGER, position INTEGER, is_key INTEGER,"
    "    erased INTEGER, PRIMARY KEY (replay, time_ms, position)) WITHOUT ROWID;"
    "CREATE TABLE annotations (id INTEGER PRIMARY KEY, document TEXT);"
    /* each subject, kind and role that a replay has */
    "CREATE TABLE actors (replay INTEGER, name TEXT, project TEXT, PRIMARY KEY (replay, name))"
    "    WITHOUT ROWID;"
    "CREATE INDEX actors_by_name ON actors (project, name);"
    "CREATE TABLE shards (first INTEGER PRIMARY KEY, bytes INTEGER DEFAULT 0);"
    /* the shards in which deleted words may linger */
    "CREATE TABLE scrub_due (shard INTEGER PRIMARY KEY);"
    "PRAGMA user_version = " INDEX_VERSION;

static const char SETTINGS[] =
    "PRAGMA synchronous = NORMAL;"
    "PRAGMA secure_delete = ON;"
    "PRAGMA temp_store = MEMORY;"
    "PRAGMA journal_size_limit = 16777216;"
    /* holds a search's first hits, to make their snippets */
    "CREATE VIRTUAL TABLE temp.shown USING fts5 (" INDEX_SEARCH_COLUMNS ");";

struct index {
    sqlite3 *database;
    struct {
        const char *sql;
        int64_t shard;
        sqlite3_stmt *statement;
    } cache[STATEMENTS_MAX];
    int failure; /* an SQLite result code */
    char cause[256];
};

static bool note_outcome(struct index *index, int outcome)
{
    if (outcome != SQLITE_OK && !index->failure) {
        index->failure = outcome;
        text_copy(index->cause, sizeof(index->cause), sqlite3_errmsg(index->database));
    }
    return !index->failure;
}

static void run_script(struct index *index, const char *sql)
{
    if (!index->failure)
        note_outcome(index, sqlite3_exec(index->database, sql, NULL, NULL, NULL));
}

void index_make_tables(struct index *index)
{
    run_script(index, SCHEMA);
}

void index_roll_back(struct index *index)
{
    if (index->database && !sqlite3_get_autocommit(index->database))
        sqlite3_exec(index->database, "ROLLBACK", NULL, NULL, NULL);
    index->failure = SQLITE_OK;
}

bool index_check(struct index *index, struct error *err)
{
    if (!index->failure)
        return true;
    if (index->failure == SQLITE_BUSY)
        error_set(err, ERROR_UNAVAILABLE,
                  "the replay index is locked, by another process or a long export; try again");
    else if (index->failure == SQLITE_FULL)
        error_set(err, ERROR_RECORDING_FAILED, "the replay index: %s", index->cause);
    else
        error_set(err, ERROR_INTERNAL,
                  "the replay index is damaged or unreadable (%s); to have it rebuilt, remove "
                  "replays/" INDEX_FILE " and restart the server",
                  index->cause);
    index_roll_back(index);
    return false;
}

static struct index *connect_to(const char *path)
{
    struct index *index = NEW(struct index);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (note_outcome(index, sqlite3_open_v2(path, &index->database, flags, NULL)))
        sqlite3_busy_timeout(index->database, BUSY_TIMEOUT_MS);
    if (!index->failure)
        note_outcome(index, tokenizer_register(index->database));
    run_script(index, SETTINGS);
    return index;
}

struct index *index_open(const char *path, struct error *err)
{
    CLEANUP(index_close_cleanup) struct index *index = connect_to(path);
    return index_check(index, err) ? STEAL(index) : NULL;
}

void index_close(struct index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(index->cache[i].statement);
    sqlite3_close(index->database);
    free(index);
}

static bool is_usable(const char *path)
{
    CLEANUP(index_close_cleanup) struct index *index = connect_to(path);
    index_run(index, "SELECT count(*) FROM replays", "");
    index_run(index, "SELECT max(number) FROM replays", "");
    AUTO_ROWS sqlite3_stmt *rows = index_query(index, "PRAGMA user_version", "");
    return index_step(index, rows) && text_equal(index_text(rows, 0), INDEX_VERSION);
}

bool index_prepare(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0) {
        if (is_usable(path))
            return true;
        log_warning("%s is damaged or from another version; rebuilding it", path);
    }
    static const char *const SUFFIXES[] = {"-wal", "-shm", ""};
    for (size_t i = 0; i < ARRAY_SIZE(SUFFIXES); i++) {
        AUTO_FREE char *name = xasprintf("%s%s", path, SUFFIXES[i]);
        unlink(name);
    }
    /* Create the file here, because SQLite would make it world-readable. */
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot create %s", path);
    close(fd);

    CLEANUP(index_close_cleanup) struct index *index = connect_to(path);
    run_script(index, "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN");
    index_make_tables(index);
    run_script(index, "COMMIT");
    return index_check(index, err);
}

static char *name_shard(const char *sql, int64_t shard)
{
    AUTO_BUFFER struct buffer named = {0};
    for (const char *mark; (mark = strstr(sql, INDEX_SHARD)); sql = mark + strlen(INDEX_SHARD))
        buffer_printf(&named, "%.*ssearch_%" PRId64, (int)(mark - sql), sql, shard);
    return xasprintf("%s%s", buffer_text(&named), sql);
}

/* A statement is kept for the shard that it was last used with. */
static sqlite3_stmt *statement_for(struct index *index, int64_t shard, const char *sql)
{
    size_t i = 0;
    while (index->cache[i].sql && index->cache[i].sql != sql) {
        i++;
        assert(i < STATEMENTS_MAX);
    }
    if (!index->cache[i].statement || index->cache[i].shard != shard) {
        AUTO_FREE char *named = name_shard(sql, shard);
        sqlite3_finalize(index->cache[i].statement);
        index->cache[i].sql = sql;
        index->cache[i].shard = shard;
        note_outcome(index,
                     sqlite3_prepare_v3(index->database, named, -1, SQLITE_PREPARE_PERSISTENT,
                                        &index->cache[i].statement, NULL));
    }
    return index->cache[i].statement;
}

static int bind_json(sqlite3_stmt *statement, int place, const json_t *value)
{
    if (!value || json_is_null(value))
        return sqlite3_bind_null(statement, place);
    return sqlite3_bind_text(statement, place, json_dumps(value, JSON_COMPACT), -1, free);
}

static int bind(sqlite3_stmt *statement, int place, char type, va_list *arguments)
{
    switch (type) {
    case 'i':
        return sqlite3_bind_int64(statement, place, va_arg(*arguments, int64_t));
    case 's':
        return sqlite3_bind_text(statement, place, va_arg(*arguments, const char *), -1,
                                 SQLITE_TRANSIENT);
    case 'j':
        return bind_json(statement, place, va_arg(*arguments, const json_t *));
    default:
        return sqlite3_bind_blob(statement, place, va_arg(*arguments, const uint8_t *), SHA256_SIZE,
                                 SQLITE_TRANSIENT);
    }
}

sqlite3_stmt *index_query_shard(struct index *index, int64_t shard, const char *sql,
                                const char *types, ...)
{
    sqlite3_stmt *statement = index->failure ? NULL : statement_for(index, shard, sql);
    va_list arguments;
    va_start(arguments, types);
    for (int i = 0; statement && types[i]; i++)
        note_outcome(index, bind(statement, i + 1, types[i], &arguments));
    va_end(arguments);
    return statement;
}

bool index_step(struct index *index, sqlite3_stmt *rows)
{
    if (index->failure)
        return false;
    int outcome = sqlite3_step(rows);
    if (outcome != SQLITE_ROW && outcome != SQLITE_DONE)
        note_outcome(index, outcome);
    return outcome == SQLITE_ROW;
}

void index_drain(struct index *index, sqlite3_stmt *rows)
{
    while (index_step(index, rows))
        continue;
    sqlite3_reset(rows);
}

int64_t index_number(struct index *index, sqlite3_stmt *query)
{
    AUTO_ROWS sqlite3_stmt *rows = query;
    return index_step(index, rows) ? sqlite3_column_int64(rows, 0) : -1;
}

const char *index_text(sqlite3_stmt *rows, int column)
{
    const char *text = (const char *)sqlite3_column_text(rows, column);
    return text ? text : "";
}

json_t *index_json(sqlite3_stmt *rows, int column)
{
    json_t *value = json_loads(index_text(rows, column), 0, NULL);
    return value ? value : json_null();
}

void index_compact(struct index *index)
{
    run_script(index, "PRAGMA incremental_vacuum");
    sqlite3_busy_timeout(index->database, CHECKPOINT_TIMEOUT_MS);
    if (!index->failure)
        note_outcome(index, sqlite3_wal_checkpoint_v2(index->database, NULL,
                                                      SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL));
    sqlite3_busy_timeout(index->database, BUSY_TIMEOUT_MS);
    /* Returns the memory of a full-text merge to the system; malloc would keep it. */
    sqlite3_db_release_memory(index->database);
    malloc_trim(0);
}
