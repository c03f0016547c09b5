/* The table `extensions`. */
#include "common/json.h"
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"

bool store_extension(struct database *database, json_t *document, struct error *err)
{
    return database_run(database,
                        "REPLACE INTO extensions VALUES (?1 ->> 'project', ?1 ->> 'name',"
                        " ?1 ->> 'hash', ?1)",
                        json_pack("[O]", document), err);
}

static json_t *by_name(struct database *database, const char *sql, const char *project,
                       const char *name, struct error *err)
{
    return database_find(database, sql, json_pack("[s o]", project, json_lossy_text(name)),
                         ERROR(ERROR_NOT_FOUND,
                               "there is no extension named \"%.64s\"; an admin approves one with "
                               "\"deskbox extension approve\"",
                               name),
                         err);
}

json_t *store_find_extension(struct database *database, const char *project, const char *name,
                             struct error *err)
{
    return by_name(database, "SELECT document FROM extensions WHERE project = ? AND name = ?",
                   project, name, err);
}

json_t *store_delete_extension(struct database *database, const char *project, const char *name,
                               struct error *err)
{
    return by_name(database,
                   "DELETE FROM extensions WHERE project = ? AND name = ? RETURNING document",
                   project, name, err);
}

json_t *store_find_extensions_by_hash(struct database *database, const char *project,
                                      const char *hash, struct error *err)
{
    return database_rows(database,
                         "SELECT document FROM extensions WHERE project = ? AND hash = ?"
                         " ORDER BY rowid DESC",
                         json_pack("[s s]", project, hash), err);
}

json_t *store_list_extensions(struct database *database, const char *project, struct page page,
                              struct error *err)
{
    return database_page(database, "extensions", "project = ?", json_pack("[s]", project), page,
                         err);
}
