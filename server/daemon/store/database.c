#include "server/daemon/store/database.h"

#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/store/durability.h"
#include "server/daemon/store/migrations.h"
#include "server/daemon/store/sql.h"
#include "server/protocol/limits.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define OPENING_BUSY_MS 2000
#define DEFERRED_BYTES_MAX (64 * MIB)
#define RECALLED_MAX 4096

struct database {
    sqlite3 *sqlite;
    struct integrity integrity;
    struct durability *durability;
    json_t *deferred; /* [sql, arguments], oldest first */
    size_t deferred_bytes;
    bool flush_deferred;    /* after those */
    json_t *recalled;       /* rows, by their query and key */
    int64_t recalled_as_of; /* the connection's count of changes */
    json_t *access_tokens;
};

DEFINE_CLEANUP(sqlite3_stmt, sqlite3_finalize)

static bool database_script(struct database *database, const char *sql, struct error *err)
{
    return sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL) == SQLITE_OK ||
           integrity_explain(&database->integrity, err);
}

static bool database_migrate(struct database *database, bool was_used, struct error *err)
{
    json_auto_t *found = database_row(database, "PRAGMA user_version", NULL, err);
    if (!found)
        return false;
    size_t version = (size_t)json_integer_value(found);
    if (version == 0 && was_used)
        return integrity_condemn(&database->integrity, "it has no tables", err);
    if (version > MIGRATION_COUNT)
        return error_set(err, ERROR_UNSUPPORTED,
                         "it has version %zu, from a newer Deskbox; upgrade this one", version);
    for (; version < MIGRATION_COUNT; version++) {
        AUTO_FREE char *step = xasprintf("BEGIN; %s PRAGMA user_version = %zu; COMMIT",
                                         MIGRATIONS[version], version + 1);
        if (!database_script(database, step, err))
            return false;
    }
    return true;
}

/* SQLite takes a missing or empty file for a new one, and deletes the log beside it. */
static bool database_connect(struct database *database, const char *path, bool was_used,
                             struct error *err)
{
    struct stat file;
    if (was_used && (stat(path, &file) < 0 || file.st_size == 0))
        return integrity_condemn(&database->integrity, "it is missing or empty", err);
    int status = sqlite3_open(path, &database->sqlite);
    database->integrity.sqlite = database->sqlite;
    if (status != SQLITE_OK)
        return integrity_explain(&database->integrity, err);
    sqlite3_busy_timeout(database->sqlite, OPENING_BUSY_MS);
    return integrity_check(&database->integrity, err) &&
           database_script(database, "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON", err) &&
           database_migrate(database, was_used, err);
}

struct database *database_open(uv_loop_t *loop, const char *data_dir, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/deskbox.db", data_dir);
    AUTO_FREE char *token = xasprintf("%s/admin.token", data_dir);
    struct database *database = NEW(struct database);
    database->deferred = json_array();
    database->recalled = json_object();
    if (database_connect(database, path, access(token, F_OK) == 0, err) &&
        (database->durability = durability_new(loop, &database->integrity, err)))
        return database;
    error_prefix(err, "%s", data_dir);
    database_close(database);
    return NULL;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    if (json_array_size(database->deferred) && !database_apply_deferred(database))
        log_error("%zu changes never reached the database", json_array_size(database->deferred));
    durability_free(database->durability);
    sqlite3_close(database->sqlite);
    json_decref(database->deferred);
    json_decref(database->recalled);
    json_decref(database->access_tokens);
    free(database);
}

void database_set_durable(struct database *database, bool durable)
{
    durability_set_wanted(database->durability, durable);
}

bool database_await(struct database *database,
                    void (*on_synced)(void *owner, const struct error *err), void *owner)
{
    return durability_await(database->durability, on_synced, owner);
}

static void bind_argument(sqlite3_stmt *statement, int position, const json_t *value)
{
    if (json_is_string(value))
        sqlite3_bind_text(statement, position, json_string_value(value), -1, SQLITE_TRANSIENT);
    else if (json_is_integer(value))
        sqlite3_bind_int64(statement, position, json_integer_value(value));
    else if (json_is_object(value))
        sqlite3_bind_text(statement, position, json_dumps(value, JSON_COMPACT), -1, free);
}

static json_t *first_column(sqlite3_stmt *statement)
{
    if (sqlite3_column_type(statement, 0) == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(statement, 0));
    return json_loads((const char *)sqlite3_column_text(statement, 0), JSON_DECODE_ANY, NULL);
}

json_t *database_rows(struct database *database, const char *sql, json_t *arguments,
                      struct error *err)
{
    json_auto_t *values = arguments;
    CLEANUP(sqlite3_finalize_cleanup) sqlite3_stmt *statement = NULL;
    if (!integrity_check(&database->integrity, err))
        return NULL;
    if (sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL) != SQLITE_OK) {
        integrity_explain(&database->integrity, err);
        return NULL;
    }
    /* An unbound parameter would be NULL, which filters read as "everything". */
    if ((size_t)sqlite3_bind_parameter_count(statement) != json_array_size(values)) {
        error_set(err, ERROR_BAD_REQUEST, "a name is not valid UTF-8");
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(values); i++)
        bind_argument(statement, (int)i + 1, json_array_get(values, i));

    json_auto_t *rows = json_array();
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW)
        if (json_array_append_new(rows, first_column(statement)) != 0) {
            error_set(err, ERROR_INTERNAL, "database: a row is damaged");
            return NULL;
        }
    if (status != SQLITE_DONE) {
        integrity_explain(&database->integrity, err);
        return NULL;
    }
    return STEAL(rows);
}

json_t *database_find(struct database *database, const char *sql, json_t *arguments,
                      const struct error *missing, struct error *err)
{
    json_auto_t *rows = database_rows(database, sql, arguments, err);
    if (rows && json_array_size(rows) == 0)
        *err = *missing;
    return json_incref(json_array_get(rows, 0));
}

json_t *database_row(struct database *database, const char *sql, json_t *arguments,
                     struct error *err)
{
    return database_find(database, sql, arguments, ERROR(ERROR_NOT_FOUND, "not found"), err);
}

json_t *database_recall(struct database *database, const char *sql, const char *key,
                        struct error *err)
{
    if (!integrity_check(&database->integrity, err))
        return NULL;
    int64_t changes = sqlite3_total_changes64(database->sqlite);
    if (changes != database->recalled_as_of || json_object_size(database->recalled) >= RECALLED_MAX)
        json_object_clear(database->recalled);
    database->recalled_as_of = changes;

    AUTO_FREE char *name = xasprintf("%s\n%s", sql, key);
    json_t *row = json_incref(json_object_get(database->recalled, name));
    if (row)
        return row;
    row = database_row(database, sql, json_pack("[s]", key), err);
    /* What an open transaction shows may yet be rolled back. */
    if (row && sqlite3_get_autocommit(database->sqlite))
        json_object_set(database->recalled, name, row);
    return row;
}

json_t *database_access_tokens(struct database *database)
{
    return database->access_tokens ?: (database->access_tokens = json_object());
}

int64_t database_count(struct database *database, const char *sql, json_t *arguments,
                       struct error *err)
{
    json_auto_t *count = database_row(database, sql, arguments, err);
    return count ? json_integer_value(count) : -1;
}

bool database_run(struct database *database, const char *sql, json_t *arguments, struct error *err)
{
    json_auto_t *rows = database_rows(database, sql, arguments, err);
    return rows;
}

/* Returns false if the write has to wait. */
static bool database_apply(struct database *database, const char *sql, json_t *arguments,
                           struct error *err)
{
    if (database_run(database, sql, json_incref(arguments), err))
        return true;
    if (err->code == ERROR_UNAVAILABLE || err->code == ERROR_RECORDING_FAILED)
        return false;
    log_error("a change is not stored: %s", err->message);
    return true;
}

bool database_defer(struct database *database, const char *sql, json_t *arguments)
{
    json_auto_t *values = arguments;
    struct error err;
    if (database_apply_deferred(database)) {
        if (database_apply(database, sql, values, &err))
            return true;
        log_warning("changes wait in memory: %s", err.message);
    }
    json_auto_t *write = json_pack("[s o*]", sql, json_deep_copy(values));
    size_t size = json_written_size(write);
    if (database->deferred_bytes + size > DEFERRED_BYTES_MAX) {
        log_error("a change is not stored: too many are waiting for the database");
        return false;
    }
    database->deferred_bytes += size;
    json_array_append(database->deferred, write);
    return false;
}

bool database_defer_lightly(struct database *database, const char *sql, json_t *arguments)
{
    database_apply_deferred(database); /* what waits may be durable */
    database_set_durable(database, false);
    bool stored = database_defer(database, sql, arguments);
    database_set_durable(database, true);
    return stored;
}

bool database_is_deferred(const struct database *database, const char *sql, const char *key)
{
    size_t i;
    json_t *write;
    json_array_foreach(database->deferred, i, write)
        if (text_equal(json_string_value(json_array_get(write, 0)), sql) &&
            text_equal(json_string_value(json_array_get(json_array_get(write, 1), 0)), key))
            return true;
    return false;
}

bool database_apply_deferred(struct database *database)
{
    struct error err;
    for (json_t *write; (write = json_array_get(database->deferred, 0));) {
        if (!database_apply(database, json_string_value(json_array_get(write, 0)),
                            json_array_get(write, 1), &err))
            return false;
        database->deferred_bytes -= json_written_size(write);
        json_array_remove(database->deferred, 0);
    }
    if (database->flush_deferred)
        durability_flush(database->durability);
    database->flush_deferred = false;
    return true;
}

void database_review(struct database *database)
{
    database_apply_deferred(database);
    durability_review(database->durability);
}

void database_flush(struct database *database)
{
    database->flush_deferred = true;
    database_apply_deferred(database);
}

bool database_check(struct database *database, struct error *err)
{
    return integrity_check(&database->integrity, err);
}

json_t *database_page(struct database *database, const char *table, const char *where,
                      json_t *arguments, struct page page, struct error *err)
{
    size_t limit = page.limit;
    AUTO_FREE char *sql =
        xasprintf("SELECT json_array(CAST(rowid AS TEXT), json(document)) FROM %s WHERE (%s)"
                  " AND rowid < %" PRIu64 " ORDER BY rowid DESC LIMIT %zu",
                  table, where, page.cursor ?: INT64_MAX, limit + 1);
    json_auto_t *rows = database_rows(database, sql, arguments, err);
    if (!rows)
        return NULL;
    json_t *items = json_array();
    for (size_t i = 0; i < MIN(limit, json_array_size(rows)); i++)
        json_array_append(items, json_array_get(json_array_get(rows, i), 1));
    json_t *last = json_array_size(rows) > limit ? json_array_get(rows, limit - 1) : NULL;
    return json_pack("{so sO?}", "items", items, "next", json_array_get(last, 0));
}
