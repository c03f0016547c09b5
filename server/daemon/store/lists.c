/* Lists of the rows that belong to sessions, narrowed to what a token may see. */
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/limits.h"
#include "server/protocol/token.h"

/* A WHERE clause that has only the conditions that were asked for. SQLite can use no index for one
 * that is written once for all cases, as in `? IS NULL OR state = ?`. */
struct filter {
    struct buffer sql;
    json_t *arguments;
    bool has_session; /* few rows share a session, so its index is then the one to use */
};

static const struct {
    const char *name, *session_column;
} TABLES[] = {
    [TABLE_SESSIONS] = {"sessions", "id"},
    [TABLE_APPROVALS] = {"approvals", "session"},
    [TABLE_SNAPSHOTS] = {"snapshots", "document ->> 'session'"},
    [TABLE_DOWNLOADS] = {"downloads", "session"},
};

/* A NULL `value` adds nothing. */
static void filter_add(struct filter *filter, const char *column, const char *value)
{
    if (!value)
        return;
    /* A unary plus keeps SQLite from using the column's index. */
    buffer_printf(&filter->sql, "%s%s(%s) = ?", filter->sql.length ? " AND " : "",
                  filter->has_session ? "+" : "", column);
    json_array_append_new(filter->arguments, json_string(value));
}

json_t *store_list(struct database *database, enum table table, const struct token *token,
                   const char *session, const char *state, struct page page, struct error *err)
{
    struct filter filter = {.arguments = json_array()};
    const char *own_session = *token->session ? token->session : NULL;
    filter_add(&filter, TABLES[table].session_column, session);
    filter.has_session = session;
    filter_add(&filter, TABLES[table].session_column, own_session);
    filter.has_session = session || own_session;
    filter_add(&filter, "project", token->crosses_projects ? NULL : token->project);
    filter_add(&filter, "subject", token_sees_only_its_own(token) ? token->subject : NULL);
    filter_add(&filter, "state", state);
    AUTO_BUFFER struct buffer where = filter.sql;
    return database_page(database, TABLES[table].name, where.length ? buffer_text(&where) : "true",
                         filter.arguments, page, err);
}
