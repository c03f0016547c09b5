#include "server/store/database.h"

#include <inttypes.h>
#include <sqlite3.h>
#include <string.h>

#define BUSY_TIMEOUT_MS 2000
#define RECALLED_MAX 4096

/* Step N takes the file from version N to N + 1. A released step never changes. */
static const char *const MIGRATIONS[] = {
    "PRAGMA application_id = 0x44424f58;"
    "CREATE TABLE tokens (id TEXT UNIQUE NOT NULL, hash TEXT UNIQUE NOT NULL, parent TEXT,"
    "  project TEXT NOT NULL, session TEXT, document TEXT NOT NULL);"
    "CREATE INDEX tokens_by_parent ON tokens (parent);"
    "CREATE INDEX tokens_by_session ON tokens (session);"
    "CREATE TABLE sessions (id TEXT UNIQUE NOT NULL, project TEXT NOT NULL, subject TEXT NOT NULL,"
    "  state TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE INDEX sessions_by_state ON sessions (state);"
    "CREATE TABLE policies (project TEXT NOT NULL, name TEXT NOT NULL, document TEXT NOT NULL,"
    "  UNIQUE (project, name));"
    "CREATE TABLE secrets (project TEXT NOT NULL, name TEXT NOT NULL, document TEXT NOT NULL,"
    "  sealed TEXT NOT NULL, UNIQUE (project, name));"
    "CREATE TABLE approvals (id TEXT UNIQUE NOT NULL, project TEXT NOT NULL, subject TEXT NOT NULL,"
    "  session TEXT NOT NULL, state TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE INDEX approvals_by_session ON approvals (session);",

    "CREATE TABLE snapshots (id TEXT UNIQUE NOT NULL, project TEXT NOT NULL,"
    "  subject TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE TABLE profiles (project TEXT NOT NULL, name TEXT NOT NULL, document TEXT NOT NULL,"
    "  UNIQUE (project, name));"
    "CREATE TABLE quotas (project TEXT UNIQUE NOT NULL, document TEXT NOT NULL);",
};

struct database {
    sqlite3 *sqlite;
    json_t *recalled;       /* rows, by their query and key */
    int64_t recalled_as_of; /* the connection's count of changes */
};

DEFINE_CLEANUP(sqlite3_stmt, sqlite3_finalize)

static bool database_fault(struct database *database, struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "database: %s", sqlite3_errmsg(database->sqlite));
}

static bool database_script(struct database *database, const char *sql, struct error *err)
{
    return sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL) == SQLITE_OK ||
           database_fault(database, err);
}

static bool database_migrate(struct database *database, struct error *err)
{
    json_auto_t *found = database_row(database, "PRAGMA user_version", NULL, err);
    if (!found)
        return false;
    size_t version = (size_t)json_integer_value(found);
    if (version > ARRAY_SIZE(MIGRATIONS))
        return error_set(err, ERROR_UNSUPPORTED,
                         "it has version %zu, from a newer Deskbox; upgrade this one", version);
    for (; version < ARRAY_SIZE(MIGRATIONS); version++) {
        AUTO_FREE char *step = xasprintf("BEGIN; %s PRAGMA user_version = %zu; COMMIT",
                                         MIGRATIONS[version], version + 1);
        if (!database_script(database, step, err))
            return false;
    }
    return true;
}

struct database *database_open(const char *data_dir, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/deskbox.db", data_dir);
    struct database *database = NEW(struct database);
    database->recalled = json_object();
    if ((sqlite3_open(path, &database->sqlite) == SQLITE_OK || database_fault(database, err)) &&
        sqlite3_busy_timeout(database->sqlite, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        database_script(database, "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON", err) &&
        database_migrate(database, err))
        return database;
    error_prefix(err, "%s", path);
    database_close(database);
    return NULL;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    sqlite3_close(database->sqlite);
    json_decref(database->recalled);
    free(database);
}

void database_set_durable(struct database *database, bool durable)
{
    struct error err;
    database_script(database, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL",
                    &err);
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
    if (sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL) != SQLITE_OK) {
        database_fault(database, err);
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
    if (status == SQLITE_DONE)
        return STEAL(rows);
    database_fault(database, err);
    return NULL;
}

json_t *database_row(struct database *database, const char *sql, json_t *arguments,
                     struct error *err)
{
    json_auto_t *rows = database_rows(database, sql, arguments, err);
    if (rows && json_array_size(rows) == 0)
        error_set(err, ERROR_NOT_FOUND, "not found");
    return json_incref(json_array_get(rows, 0));
}

json_t *database_recall(struct database *database, const char *sql, const char *key,
                        struct error *err)
{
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

bool database_run(struct database *database, const char *sql, json_t *arguments, struct error *err)
{
    json_auto_t *rows = database_rows(database, sql, arguments, err);
    return rows;
}

json_t *database_page(struct database *database, const char *table, const char *where,
                      json_t *arguments, uint64_t cursor, size_t limit, struct error *err)
{
    AUTO_FREE char *sql =
        xasprintf("SELECT json_array(CAST(rowid AS TEXT), json(document)) FROM %s WHERE (%s)"
                  " AND rowid < %" PRIu64 " ORDER BY rowid DESC LIMIT %zu",
                  table, where, cursor ? cursor : INT64_MAX, limit + 1);
    json_auto_t *rows = database_rows(database, sql, arguments, err);
    if (!rows)
        return NULL;
    json_t *items = json_array();
    for (size_t i = 0; i < MIN(limit, json_array_size(rows)); i++)
        json_array_append(items, json_array_get(json_array_get(rows, i), 1));
    json_t *last = json_array_size(rows) > limit ? json_array_get(rows, limit - 1) : NULL;
    return json_pack("{so sO?}", "items", items, "next", json_array_get(last, 0));
}
