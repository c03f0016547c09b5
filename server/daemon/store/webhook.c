/* The tables `webhook_outbox` and `webhook_cursors`. */
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"

void store_outbox_add(struct database *database, json_t *event)
{
    database_defer_lightly(
        database, "INSERT INTO webhook_outbox (session, document) VALUES (?1 ->> 'session', ?1)",
        json_pack("[O]", event));
}

json_t *store_outbox_next(struct database *database, int64_t after, struct error *err)
{
    return database_row(database,
                        "SELECT json_array(number, json(document)) FROM webhook_outbox"
                        " WHERE number > ? ORDER BY number LIMIT 1",
                        json_pack("[I]", (json_int_t)after), err);
}

void store_outbox_remove(struct database *database, int64_t up_to)
{
    database_defer_lightly(database, "DELETE FROM webhook_outbox WHERE number <= ?",
                           json_pack("[I]", (json_int_t)up_to));
}

int64_t store_outbox_count(struct database *database)
{
    struct error err;
    int64_t count = database_count(database, "SELECT count(*) FROM webhook_outbox", NULL, &err);
    return MAX(count, 0);
}

json_t *store_cursors(struct database *database, struct error *err)
{
    return database_rows(
        database, "SELECT json_array(session, seq) FROM webhook_cursors ORDER BY rowid", NULL, err);
}

void store_cursor(struct database *database, const char *session, int64_t seq)
{
    database_defer_lightly(database, "INSERT OR REPLACE INTO webhook_cursors VALUES (?, ?)",
                           json_pack("[s I]", session, (json_int_t)seq));
}

void store_forget_cursor(struct database *database, const char *session)
{
    database_defer_lightly(database, "DELETE FROM webhook_cursors WHERE session = ?",
                           json_pack("[s]", session));
}
