/* The tables `sessions` and `approvals`. */
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/mapping.h"
#include "server/protocol/session_record.h"
#include "server/protocol/token.h"

static const char SAVE[] = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5)"
                           " ON CONFLICT (id) DO UPDATE SET state = ?4, document = ?5";

static json_t *row_of(const struct session_record *record)
{
    return json_pack("[s s s s o]", record->id, record->project, record->subject,
                     SESSION_STATE_NAMES[record->state], session_record_write(record, MEMBERS_ALL));
}

bool store_session(struct database *database, const struct session_record *record,
                   struct error *err)
{
    return database_run(database, SAVE, row_of(record), err);
}

void store_session_change(struct database *database, const struct session_record *record)
{
    database_defer(database, SAVE, row_of(record));
}

json_t *store_find_session(struct database *database, const char *id, struct error *err)
{
    return database_row(database, "SELECT document FROM sessions WHERE id = ?",
                        json_pack("[s]", id), err);
}

json_t *store_live_sessions(struct database *database, bool only_starting, struct error *err)
{
    return database_rows(database,
                         only_starting ? "SELECT document FROM sessions WHERE state = 'starting'"
                                       : "SELECT document FROM sessions WHERE " LIVE_SESSIONS,
                         NULL, err);
}

json_t *store_profile_users(struct database *database, const char *project, const char *name,
                            struct error *err)
{
    return database_rows(
        database,
        "SELECT json_object('id', id, 'read_only', document -> 'profile_read_only')"
        " FROM sessions WHERE " LIVE_SESSIONS " AND project = ? AND document ->> 'profile' = ?",
        json_pack("[s s]", project, name), err);
}

int64_t store_count_snapshot_users(struct database *database, const char *id, struct error *err)
{
    return database_count(database,
                          "SELECT count(*) FROM sessions"
                          " WHERE " LIVE_SESSIONS " AND document ->> '$.parent.snapshot' = ?",
                          json_pack("[s]", id), err);
}

/* A fork's children have the label too. They are told apart by having a parent but no snapshot. */
json_t *store_find_mcp_session(struct database *database, const struct token *token,
                               const char *label, struct error *err)
{
    return database_row(
        database,
        "SELECT document FROM sessions WHERE +project = ?1 AND +subject = ?2"
        " AND document ->> '$.labels.mcp' = ?3 AND (document ->> 'parent' IS NULL"
        " OR document ->> '$.parent.snapshot' IS NOT NULL) ORDER BY rowid DESC LIMIT 1",
        json_pack("[sss]", token->project, token->subject, label), err);
}

void store_forget_session(struct database *database, const char *id)
{
    database_defer(database, "DELETE FROM approvals WHERE session = ?", json_pack("[s]", id));
    database_defer(database, "DELETE FROM sessions WHERE id = ?", json_pack("[s]", id));
}

void store_approval(struct database *database, struct ownership ownership, json_t *approval)
{
    database_defer(database,
                   "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
                   " ON CONFLICT (id) DO UPDATE SET state = ?5, document = ?6",
                   json_pack("[s s s s s O]", json_get_string(approval, "id", ""),
                             ownership.project, ownership.subject, ownership.session,
                             json_get_string(approval, "state", ""), approval));
}

void store_cancel_approvals(struct database *database, const char *session)
{
    database_defer(database,
                   "UPDATE approvals SET state = 'cancelled',"
                   " document = json_set(json_remove(document, '$.params', '$.body'),"
                   "   '$.state', 'cancelled')"
                   " WHERE session = ? AND +state = 'pending'",
                   json_pack("[s]", session));
}

json_t *store_find_approval(struct database *database, const struct token *token, const char *id,
                            struct error *err)
{
    const struct error *missing = ERROR(ERROR_NOT_FOUND, "there is no approval \"%.64s\"", id);
    json_auto_t *row = database_find(
        database,
        "SELECT json_object('session', session, 'project', project, 'subject', subject,"
        " 'document', json_set(document, '$.session', session)) FROM approvals WHERE id = ?",
        json_pack("[s]", id), missing, err);
    if (row && token_sees(token, ownership_of(row, "session")))
        return json_incref(json_object_get(row, "document"));
    if (row)
        *err = *missing;
    return NULL;
}
