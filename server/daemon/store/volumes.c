/* The table `volumes`. */
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"

#include "common/clock.h"

#define THIS_VOLUME " WHERE project = ?1 AND name = ?2"

static json_t *find(struct database *database, const char *sql, json_t *arguments, const char *name,
                    struct error *err)
{
    return database_find(
        database, sql, arguments,
        ERROR(ERROR_NOT_FOUND, "there is no volume named \"%s\"; create it first", name), err);
}

bool store_volume(struct database *database, json_t *document, struct error *err)
{
    return database_run(database,
                        "INSERT INTO volumes VALUES (?1 ->> 'project', ?1 ->> 'name', NULL, ?1)",
                        json_pack("[O]", document), err);
}

json_t *store_find_volume(struct database *database, const char *project, const char *name,
                          struct error *err)
{
    return find(database, "SELECT document FROM volumes" THIS_VOLUME,
                json_pack("[s s]", project, name), name, err);
}

json_t *store_list_volumes(struct database *database, const char *project, json_t *grants,
                           struct page page, struct error *err)
{
    return database_page(database, "volumes",
                         "project = ?1 AND (?2 IS NULL OR EXISTS"
                         " (SELECT 1 FROM json_each(?2, '$.volumes') WHERE name GLOB value))",
                         json_pack("[s O?]", project, grants), page, err);
}

json_t *store_volume_users(struct database *database, const char *project, const char *name,
                           struct error *err)
{
    return database_rows(database,
                         "SELECT json_object('id', sessions.id, 'path', value ->> 'path',"
                         "   'read_only', value -> 'read_only')"
                         " FROM sessions, json_each(document, '$.volumes')"
                         " WHERE " LIVE_SESSIONS " AND project = ? AND value ->> 'name' = ?",
                         json_pack("[s s]", project, name), err);
}

json_t *store_volume_quota(struct database *database, const char *project, const char *name,
                           int64_t quota_bytes, struct error *err)
{
    return find(database,
                "UPDATE volumes SET document = json_set(document, '$.quota_bytes', ?3)" THIS_VOLUME
                " RETURNING document",
                json_pack("[s s I]", project, name, (json_int_t)quota_bytes), name, err);
}

/* A patch removes what it sets to null, and `failure` is always there. */
void store_volume_change(struct database *database, const char *project, const char *name,
                         json_t *members)
{
    database_defer(database,
                   "UPDATE volumes SET document ="
                   " json_insert(json_patch(document, ?3), '$.failure', NULL)" THIS_VOLUME,
                   json_pack("[s s o]", project, name, members));
}

/* A volume that has been saved under two policies gets none. Otherwise one session could choose a
 * looser policy for the next. */
void store_volume_policy(struct database *database, const char *project, const char *name,
                         json_t *policy)
{
    database_defer(database,
                   "UPDATE volumes SET policy_changed_at = ?4, document = json_set(document,"
                   "   '$.policy', json(iif(document -> 'policy' IS NULL, ?3 -> 'policy', "
                   "'null')))" THIS_VOLUME
                   " AND coalesce(document -> 'policy', '') NOT IN ('null', ?3 -> 'policy')",
                   json_pack("[s s {so?} s]", project, name, "policy", policy,
                             clock_format(clock_wall_ms()).text));
}

int64_t store_count_volume_policy_changes(struct database *database, const char *project,
                                          const char *name, const char *since, struct error *err)
{
    return database_count(database,
                          "SELECT count(*) FROM volumes" THIS_VOLUME " AND policy_changed_at >= ?3",
                          json_pack("[s s s]", project, name, since), err);
}

bool store_delete_volume(struct database *database, const char *project, const char *name,
                         struct error *err)
{
    return database_run(database, "DELETE FROM volumes" THIS_VOLUME,
                        json_pack("[s s]", project, name), err);
}
