/* The table `downloads`, of those that outlast their session. */
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"

void store_download(struct database *database, json_t *download, int64_t kept_ms)
{
    database_defer(database,
                   "INSERT OR IGNORE INTO downloads VALUES (?1 ->> 'session', ?1 ->> 'id',"
                   " ?1 ->> 'project', ?1 ->> 'subject', ?1 ->> 'state', ?1 ->> 'size', ?2, ?1)",
                   json_pack("[O I]", download, (json_int_t)kept_ms));
}

void store_download_change(struct database *database, json_t *download)
{
    database_defer(database,
                   "UPDATE downloads SET state = ?1 ->> 'state', document = ?1"
                   " WHERE session = ?1 ->> 'session' AND id = ?1 ->> 'id'",
                   json_pack("[O]", download));
}

json_t *store_find_download(struct database *database, const char *session, const char *id,
                            struct error *err)
{
    return database_find(database, "SELECT document FROM downloads WHERE session = ? AND id = ?",
                         json_pack("[s s]", session, id),
                         ERROR(ERROR_NOT_FOUND,
                               "the session has ended, and had no held download \"%.64s\" then",
                               id),
                         err);
}

json_t *store_held_totals(struct database *database, struct error *err)
{
    return database_row(database,
                        "SELECT json_group_object(project, json_array(bytes, count)) FROM"
                        " (SELECT project, sum(size) AS bytes, count(*) AS count FROM downloads"
                        "  INDEXED BY downloads_kept WHERE state IN ('held', 'released')"
                        "  GROUP BY project)",
                        NULL, err);
}

json_t *store_held_downloads(struct database *database, int64_t after, int limit, struct error *err)
{
    return database_rows(
        database,
        "SELECT json_array(rowid, project, session, id, size, kept_ms) FROM downloads"
        " WHERE rowid IN (SELECT rowid FROM downloads WHERE state = 'held' AND rowid > ?1"
        "  UNION ALL SELECT rowid FROM downloads WHERE state = 'released' AND rowid > ?1"
        "  ORDER BY 1 LIMIT ?2) ORDER BY rowid",
        json_pack("[I i]", (json_int_t)after, limit), err);
}

json_t *store_forget_downloads(struct database *database, const char *session)
{
    struct error err;
    json_t *held = database_rows(
        database, "SELECT document FROM downloads WHERE session = ? AND +state = 'held'",
        json_pack("[s]", session), &err);
    database_defer(database, "DELETE FROM downloads WHERE session = ?", json_pack("[s]", session));
    return held;
}
