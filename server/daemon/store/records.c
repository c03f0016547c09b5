#include "server/daemon/store/records.h"

#include "common/log.h"
#include "common/text.h"
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tokens.h"
#include "server/daemon/store/vault.h"
#include "server/protocol/jobs.h"

/* A list's cursor is a row id, and the next page may come from another node. So a shared row's id
 * comes from the fleet's index, with room between for the tokens of a node's own sessions. */
#define ROW_ID_SHIFT 28

static bool put_token(struct records *records, json_t *record, struct error *err)
{
    return tokens_insert(records->database, record, err);
}

static bool put_policy(struct records *records, json_t *record, struct error *err)
{
    return database_run(records->database,
                        "INSERT OR REPLACE INTO policies VALUES (?1 ->> 'project', ?1 ->> 'name', "
                        "?1 ->> 'document')",
                        json_pack("[O]", record), err);
}

static bool put_secret(struct records *records, json_t *record, struct error *err)
{
    return vault_put(records->vault, json_get_string(record, "project", ""),
                     json_get_string(record, "name", ""), json_object_get(record, "document"), err);
}

static bool put_quota(struct records *records, json_t *record, struct error *err)
{
    return database_run(
        records->database,
        "INSERT OR REPLACE INTO quotas VALUES (?1 ->> 'project', ?1 ->> 'document')",
        json_pack("[O]", record), err);
}

static const struct kind {
    const char *name, *table, *name_column;
    const char *shared; /* which of its rows */
    bool (*put)(struct records *records, json_t *record, struct error *err);
} KINDS[] = {
    {"token", "tokens", "id", "session IS NULL AND id != '" TOKENS_FIRST_ADMIN "'", put_token},
    {"policy", "policies", "name", "1", put_policy},
    {"secret", "secrets", "name", "1", put_secret},
    {"quota", "quotas", "project", "1", put_quota},
    {0},
};

static const struct kind *kind_named(const char *name)
{
    const struct kind *kind = KINDS;
    while (kind->name && !text_equal(kind->name, name))
        kind++;
    return kind;
}

static bool drop(struct records *records, const struct kind *kind, const json_t *record,
                 struct error *err)
{
    const char *name = json_get_string(record, "name", "");
    if (kind->put == put_token)
        return tokens_delete(records->database, name, err);
    AUTO_FREE char *sql =
        xasprintf("DELETE FROM %s WHERE project = ? AND %s = ?", kind->table, kind->name_column);
    return database_run(records->database, sql,
                        json_pack("[s s]", json_get_string(record, "project", ""), name), err);
}

void records_change(struct records *records, json_t *record, json_t *answer, records_done *done,
                    void *owner)
{
    const struct kind *kind = kind_named(json_get_string(record, "kind", NULL));
    /* A session's token, whose id starts with "NODE-", stays on the session's node. */
    bool stays = kind->put == put_token && strchr(json_get_string(record, "name", ""), '-');
    if (records->share && !stays) {
        records->share(records->fleet, record, answer, done, owner);
        return;
    }
    struct error err;
    json_auto_t *change = record, *outcome = answer;
    if (!(json_object_get(change, "document") ? kind->put(records, change, &err)
                                              : drop(records, kind, change, &err)))
        json_replace(&outcome, outcome_of_error(&err));
    done(owner, outcome);
}

json_t *records_find(struct records *records, const char *kind, const char *project,
                     const char *name, struct error *err)
{
    AUTO_FREE char *sql = xasprintf("SELECT document FROM %s WHERE project = ? AND name = ?",
                                    kind_named(kind)->table);
    return database_find(
        records->database, sql, json_pack("[s s]", project, name),
        ERROR(ERROR_NOT_FOUND, "there is no stored %s named \"%.64s\"", kind, name), err);
}

json_t *records_list(struct records *records, const char *kind, const char *project,
                     struct page page, struct error *err)
{
    return database_page(records->database, kind_named(kind)->table, "project = ?",
                         json_pack("[s]", project), page, err);
}

/* [{project, name}, ...] */
static json_t *shared_rows(struct records *records, const struct kind *kind, struct error *err)
{
    AUTO_FREE char *sql =
        xasprintf("SELECT json_object('project', project, 'name', %s) FROM %s WHERE %s",
                  kind->name_column, kind->table, kind->shared);
    return database_rows(records->database, sql, NULL, err);
}

int64_t records_count_shared(struct records *records, struct error *err)
{
    int64_t count = 0;
    for (const struct kind *kind = KINDS; kind->name; kind++) {
        json_auto_t *rows = shared_rows(records, kind, err);
        if (!rows)
            return -1;
        count += (int64_t)json_array_size(rows);
    }
    return count;
}

static bool mirror_entry(struct records *records, const struct kind *kind, const json_t *entry,
                         struct error *err)
{
    json_t *record = json_object_get(entry, "record");
    const char *name = json_get_string(record, "name", "");
    if (!kind->put(records, record, err)) {
        /* Trouble with the database must fail the whole change: a lost quota would be no limit. */
        if (err->code != ERROR_BAD_REQUEST && err->code != ERROR_TOO_LARGE)
            return false;
        /* A newer node may accept what this one does not. The old value must not live on. */
        log_warning("fleet: this node cannot use the %s \"%s\": %s", kind->name, name,
                    err->message);
        return drop(records, kind, record, err);
    }
    AUTO_FREE char *sql =
        xasprintf("UPDATE OR IGNORE %s SET rowid = ? << %d WHERE project = ? AND %s = ?",
                  kind->table, ROW_ID_SHIFT, kind->name_column);
    return database_run(records->database, sql,
                        json_pack("[O s s]", json_object_get(entry, "index"),
                                  json_get_string(record, "project", ""), name),
                        err);
}

static char *key_of(const json_t *record)
{
    return xasprintf("%s\n%s", json_get_string(record, "project", ""),
                     json_get_string(record, "name", ""));
}

static bool mirror_kind(struct records *records, const struct kind *kind, const json_t *entries,
                        struct error *err)
{
    json_auto_t *wanted = json_object(), *rows = shared_rows(records, kind, err);
    json_t *each;
    size_t i;
    json_array_foreach(entries, i, each) {
        const json_t *record = json_object_get(each, "record");
        AUTO_FREE char *key = key_of(record);
        if (text_equal(json_get_string(record, "kind", NULL), kind->name))
            json_object_set(wanted, key, each);
    }
    json_array_foreach(rows, i, each) {
        AUTO_FREE char *key = key_of(each);
        if (!json_object_get(wanted, key) && !drop(records, kind, each, err))
            return false;
    }
    const char *key;
    json_object_foreach(wanted, key, each)
        if (!rows ||
            (json_get_boolean(each, "fresh", false) && !mirror_entry(records, kind, each, err)))
            return false;
    return rows;
}

bool records_mirror(struct records *records, const json_t *entries, struct error *err)
{
    bool well = database_run(records->database, "BEGIN IMMEDIATE", NULL, err);
    for (const struct kind *kind = KINDS; well && kind->name; kind++)
        well = mirror_kind(records, kind, entries, err);
    if (well && database_run(records->database, "COMMIT", NULL, err))
        return true;
    struct error ignored;
    database_run(records->database, "ROLLBACK", NULL, &ignored);
    return false;
}
