/* The tables `snapshots` and `profiles`, and how much of its quotas a project uses. */
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/limits.h"
#include "server/protocol/token.h"

bool store_snapshot(struct database *database, json_t *document, struct error *err)
{
    return database_run(
        database,
        "INSERT INTO snapshots VALUES (?1 ->> 'id', ?1 ->> 'project', ?1 ->> 'subject', ?1)",
        json_pack("[O]", document), err);
}

json_t *store_find_snapshot(struct database *database, const struct token *token, const char *id,
                            struct error *err)
{
    json_auto_t *document = database_row(database, "SELECT document FROM snapshots WHERE id = ?",
                                         json_pack("[s]", id), err);
    if (document && token_sees(token, ownership_of(document, "session")))
        return STEAL(document);
    if (document || err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "there is no snapshot \"%.64s\"", id);
    return NULL;
}

int64_t store_count_snapshots(struct database *database, const char *session, struct error *err)
{
    return database_count(database,
                          "SELECT count(*) FROM snapshots WHERE document ->> 'session' = ?",
                          json_pack("[s]", session), err);
}

bool store_delete_snapshot(struct database *database, const char *id, struct error *err)
{
    return database_run(database, "DELETE FROM snapshots WHERE id = ?", json_pack("[s]", id), err);
}

/* A profile that has been saved under two policies gets none. Otherwise one session could choose a
 * looser policy for the next. */
void store_profile(struct database *database, json_t *document)
{
    database_defer(
        database,
        "INSERT INTO profiles VALUES (?1 ->> 'project', ?1 ->> 'name', ?1) ON CONFLICT DO UPDATE"
        " SET document = json_set(?1, '$.created_at', document ->> 'created_at', '$.policy',"
        "   json(iif(document -> 'policy' != ?1 -> 'policy', 'null', ?1 -> 'policy')))",
        json_pack("[O]", document));
}

json_t *store_find_profile(struct database *database, const char *project, const char *name,
                           bool delete, struct error *err)
{
    return database_find(
        database,
        delete ? "DELETE FROM profiles WHERE project = ? AND name = ? RETURNING document"
               : "SELECT document FROM profiles WHERE project = ? AND name = ?",
        json_pack("[s s]", project, name),
        ERROR(ERROR_NOT_FOUND, "no session has saved a profile named \"%s\"", name), err);
}

json_t *store_list_profiles(struct database *database, const char *project, json_t *grants,
                            struct page page, struct error *err)
{
    return database_page(database, "profiles",
                         "project = ?1 AND (?2 IS NULL OR EXISTS"
                         " (SELECT 1 FROM json_each(?2, '$.profiles') WHERE name GLOB value))",
                         json_pack("[s O?]", project, grants), page, err);
}

json_t *store_quota(struct database *database, const char *project, struct error *err)
{
    return database_row(database,
                        "SELECT coalesce((SELECT document FROM quotas WHERE project = ?), '{}')",
                        json_pack("[s]", project), err);
}

/* A profile counts from when its first session starts. */
json_t *store_quota_use(struct database *database, const char *project, struct error *err)
{
    return database_row(
        database,
        "WITH live AS (SELECT document FROM sessions WHERE " LIVE_SESSIONS " AND project = ?1)"
        " SELECT json_object("
        "  'sessions', (SELECT count(*) FROM live),"
        "  'memory_mib', json((SELECT json_group_array(document ->> 'size') FROM live"
        "    WHERE document ->> 'state' != 'sleeping')),"
        "  'snapshots', count(*),"
        "  'snapshot_bytes', coalesce(sum(document ->> 'bytes'), 0),"
        "  'volumes', (SELECT count(*) FROM volumes WHERE project = ?1),"
        "  'volume_bytes', (SELECT coalesce(sum(document ->> 'quota_bytes'), 0) FROM volumes"
        "    WHERE project = ?1),"
        "  'profiles', (SELECT count(name) FROM (SELECT name FROM profiles WHERE project = ?1"
        "    UNION SELECT document ->> 'profile' FROM live)))"
        " FROM snapshots WHERE project = ?1",
        json_pack("[s]", project), err);
}
