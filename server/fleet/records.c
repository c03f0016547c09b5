#include "server/fleet/records.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/fleet/variables.h"
#include "server/store/tokens.h"
#include "server/store/vault.h"

/* A list's cursor is a row id, and the next page may come from another node. So a shared row's id
 * comes from Nomad's index, with room between for the tokens of a node's own sessions. */
#define ROW_ID_SHIFT 28

static bool store_token(struct server *server, const json_t *record, struct error *err)
{
    return tokens_insert(server->database, record, err);
}

static bool store_policy(struct server *server, const json_t *record, struct error *err)
{
    return database_run(server->database, "INSERT OR REPLACE INTO policies VALUES (?, ?, ?)",
                        json_pack("[O O O]", json_object_get(record, "project"),
                                  json_object_get(record, "name"),
                                  json_object_get(record, "document")),
                        err);
}

static bool store_secret(struct server *server, const json_t *record, struct error *err)
{
    json_auto_t *shown =
        vault_put(server->vault, json_get_string(record, "project", ""),
                  json_get_string(record, "name", ""), json_object_get(record, "document"), err);
    return shown;
}

static bool store_quota(struct server *server, const json_t *record, struct error *err)
{
    return database_run(
        server->database, "INSERT OR REPLACE INTO quotas VALUES (?, ?)",
        json_pack("[O O]", json_object_get(record, "project"), json_object_get(record, "document")),
        err);
}

static const struct kind {
    const char *name, *table;
    const char *name_column, *where; /* which rows are shared */
    bool (*store)(struct server *server, const json_t *record, struct error *err);
} KINDS[] = {
    {"token", "tokens", "id", "session IS NULL AND id != '" TOKENS_FIRST_ADMIN "'", store_token},
    {"policy", "policies", "name", "1", store_policy},
    {"secret", "secrets", "name", "1", store_secret},
    {"quota", "quotas", "project", "1", store_quota},
};

char *record_variable(const char *kind, const char *project, const char *name)
{
    AUTO_FREE char *folder = xasprintf(RECORDS_PREFIX "%s", kind);
    /* A token's id is unique in the fleet, and a child knows no more of its parent. */
    return variable_name(folder, text_equal(kind, "token") ? "" : project, name);
}

/* [[project, name], ...] */
static json_t *kind_rows(const struct kind *kind, struct server *server, struct error *err)
{
    AUTO_FREE char *sql = xasprintf("SELECT json_array(project, %s) FROM %s WHERE %s",
                                    kind->name_column, kind->table, kind->where);
    return database_rows(server->database, sql, NULL, err);
}

int64_t records_count_stored(struct server *server, struct error *err)
{
    int64_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(KINDS); i++) {
        json_auto_t *rows = kind_rows(&KINDS[i], server, err);
        if (!rows)
            return -1;
        count += (int64_t)json_array_size(rows);
    }
    return count;
}

static json_t *record_at(const json_t *entries, const char *variable)
{
    return json_object_get(json_object_get(entries, variable), "record");
}

/* Deleting a token ends the tokens of its sessions, so an expired one stays until those are over.
 */
static bool is_long_expired(const json_t *record, int64_t now_ms)
{
    int64_t expires_ms;
    return text_equal(json_get_string(record, "kind", NULL), "token") &&
           clock_parse(json_get_string(json_object_get(record, "document"), "expires_at", ""),
                       &expires_ms) &&
           expires_ms + 2 * LIMIT_SESSION_TTL_S * INT64_C(1000) < now_ms;
}

static bool record_counts(const json_t *entries, const json_t *record)
{
    if (!text_equal(json_get_string(record, "kind", NULL), "token"))
        return record;
    for (size_t steps = json_object_size(entries); record && steps; steps--) {
        const char *parent = json_get_string(record, "parent", "");
        if (text_equal(parent, TOKENS_FIRST_ADMIN))
            return true;
        AUTO_FREE char *variable = record_variable("token", "", parent);
        record = record_at(entries, variable);
    }
    return false;
}

static bool kind_drop(const struct kind *kind, struct server *server, const char *project,
                      const char *name, struct error *err)
{
    if (kind->store == store_token)
        return tokens_delete(server->database, name, err);
    AUTO_FREE char *sql =
        xasprintf("DELETE FROM %s WHERE project = ? AND %s = ?", kind->table, kind->name_column);
    return database_run(server->database, sql, json_pack("[s s]", project, name), err);
}

static bool kind_drop_absent(const struct kind *kind, struct server *server, const json_t *counting,
                             struct error *err)
{
    json_auto_t *rows = kind_rows(kind, server, err);
    json_t *row;
    size_t i;
    json_array_foreach(rows, i, row) {
        const char *project = json_string_value(json_array_get(row, 0));
        const char *name = json_string_value(json_array_get(row, 1));
        AUTO_FREE char *variable = record_variable(kind->name, project, name);
        if (!json_object_get(counting, variable) && !kind_drop(kind, server, project, name, err))
            return false;
    }
    return rows;
}

/* Rather than the database, whose trouble must fail the round: no quota would mean no limit. */
static bool blames_record(const struct error *err)
{
    return err->code == ERROR_BAD_REQUEST || err->code == ERROR_TOO_LARGE;
}

static bool kind_store(const struct kind *kind, struct server *server, const json_t *entry,
                       struct error *err)
{
    const json_t *record = json_object_get(entry, "record");
    const char *project = json_get_string(record, "project", "");
    const char *name = json_get_string(record, "name", "");
    if (!kind->store(server, record, err)) {
        if (!blames_record(err))
            return false;
        /* A newer node may accept what this one does not. The old value must not live on. */
        log_warning("fleet: this node cannot use the %s \"%s\": %s", kind->name, name,
                    err->message);
        return kind_drop(kind, server, project, name, err);
    }
    AUTO_FREE char *sql =
        xasprintf("UPDATE OR IGNORE %s SET rowid = ? << %d WHERE project = ? AND %s = ?",
                  kind->table, ROW_ID_SHIFT, kind->name_column);
    return database_run(server->database, sql,
                        json_pack("[O s s]", json_object_get(entry, "index"), project, name), err);
}

static bool store_counting(struct server *server, json_t *counting, struct error *err)
{
    for (const struct kind *kind = KINDS; kind < KINDS + ARRAY_SIZE(KINDS); kind++) {
        const char *variable;
        json_t *entry;
        if (!kind_drop_absent(kind, server, counting, err))
            return false;
        json_object_foreach(counting, variable, entry)
            if (json_get_boolean(entry, "fresh", false) &&
                text_equal(json_get_string(record_at(counting, variable), "kind", ""),
                           kind->name) &&
                !kind_store(kind, server, entry, err))
                return false;
    }
    return true;
}

bool records_store(struct server *server, json_t *entries, int64_t now_ms, json_t *spent,
                   struct error *err)
{
    json_auto_t *counting = json_object();
    const char *variable;
    json_t *entry;
    json_object_foreach(entries, variable, entry) {
        const json_t *record = json_object_get(entry, "record");
        bool counts = record_counts(entries, record);
        if (counts)
            json_object_set(counting, variable, entry);
        if (record && (!counts || is_long_expired(record, now_ms)))
            json_array_append_new(spent, json_string(variable));
    }
    if (database_run(server->database, "BEGIN IMMEDIATE", NULL, err) &&
        store_counting(server, counting, err) &&
        database_run(server->database, "COMMIT", NULL, err))
        return true;
    struct error ignored;
    database_run(server->database, "ROLLBACK", NULL, &ignored);
    return false;
}
