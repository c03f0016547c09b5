/* Removes from the database what was erased from a replay. */
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"

/* It names what stays, so that a new field of an approval is erased too. */
static const char REDUCE_APPROVALS[] =
    "UPDATE approvals SET document = json_set((SELECT json_group_object(key, document -> fullkey)"
    "  FROM json_each(document) WHERE key IN ('id', 'session', 'state', 'kind', 'seq',"
    "  'rememberable', 'remembered', 'created_at', 'expires_at', 'decided_at', 'decided_by')),"
    "  '$.note', NULL, '$.erased', json('true')) WHERE session = ?";

static const char REDUCE_SESSION[] =
    "UPDATE sessions SET document = json_replace(document, '$.page', NULL, '$.end_reason',"
    "  iif(?2 = 'session.ended', 'erased', document ->> 'end_reason')) WHERE id = ?1";

static const char REDUCE_DOWNLOADS[] =
    "UPDATE downloads SET document = json_replace(document, '$.name', 'erased', '$.url', NULL,"
    "  '$.declared_type', NULL, '$.reason', NULL) WHERE session = ?1 AND ?2 GLOB 'download.*'"
    "  AND (?3 IS NULL OR id = ?3)";

static const char REDUCE_OUTBOX[] =
    "UPDATE webhook_outbox SET document = json_set(document, '$.data', json('{}'),"
    "  '$.erased', json('true')) WHERE session = ? AND document ->> 'seq' = ?";

void store_erasure(struct database *database, const json_t *erasure)
{
    const char *id = json_get_string(erasure, "replay", "");
    const char *type = json_get_string(erasure, "type", "");
    database_defer(database, REDUCE_APPROVALS, json_pack("[s]", id));
    database_defer(database, REDUCE_SESSION, json_pack("[s s]", id, type));
    database_defer(database, REDUCE_DOWNLOADS,
                   json_pack("[s s s?]", id, type, json_get_string(erasure, "download", NULL)));
    database_defer(database, REDUCE_OUTBOX,
                   json_pack("[s I]", id, (json_int_t)json_get_integer(erasure, "seq", -1)));
}
