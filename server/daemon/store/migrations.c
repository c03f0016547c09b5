#include "server/daemon/store/migrations.h"

#include "common/memory.h"

const char *const MIGRATIONS[] = {
    "PRAGMA application_id = 0x44424f58;"
    "CREATE TABLE tokens (id TEXT UNIQUE NOT NULL, hash TEXT UNIQUE NOT NULL, parent TEXT,"
    "  project TEXT NOT NULL, session TEXT, document TEXT NOT NULL);"
    "CREATE INDEX tokens_by_parent ON tokens (parent);"
    "CREATE INDEX tokens_by_session ON tokens (session);"
    "CREATE TABLE sessions (id TEXT UNIQUE NOT NULL, project TEXT NOT NULL, subject TEXT NOT NULL,"
    "  state TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE INDEX sessions_by_state ON sessions (state);"
    "CREATE TABLE policies (project TEXT NOT NULL, name TEXT NOT NULL, document TEXT NOT NULL,"
    "  UNIQUE (project, name));"
    "CREATE TABLE secrets (project TEXT NOT NULL, name TEXT NOT NULL, document TEXT NOT NULL,"
    "  sealed TEXT NOT NULL, UNIQUE (project, name));"
    "CREATE TABLE approvals (id TEXT UNIQUE NOT NULL, project TEXT NOT NULL, subject TEXT NOT NULL,"
    "  session TEXT NOT NULL, state TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE INDEX approvals_by_session ON approvals (session);",

    "CREATE TABLE snapshots (id TEXT UNIQUE NOT NULL, project TEXT NOT NULL,"
    "  subject TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE TABLE profiles (project TEXT NOT NULL, name TEXT NOT NULL, document TEXT NOT NULL,"
    "  UNIQUE (project, name));"
    "CREATE TABLE quotas (project TEXT UNIQUE NOT NULL, document TEXT NOT NULL);",

    /* Each list has an index for each way of filtering it, so that no page needs a scan. */
    "CREATE INDEX sessions_by_project ON sessions (project);"
    "CREATE INDEX sessions_by_project_state ON sessions (project, state);"
    "CREATE INDEX sessions_by_subject ON sessions (project, subject);"
    "CREATE INDEX sessions_by_subject_state ON sessions (project, subject, state);"
    "CREATE INDEX sessions_by_mcp_client ON sessions (document ->> '$.labels.mcp')"
    "  WHERE document ->> '$.labels.mcp' IS NOT NULL;"
    "CREATE INDEX approvals_by_state ON approvals (state);"
    "CREATE INDEX approvals_by_project ON approvals (project);"
    "CREATE INDEX approvals_by_project_state ON approvals (project, state);"
    "CREATE INDEX approvals_by_subject ON approvals (project, subject);"
    "CREATE INDEX approvals_by_subject_state ON approvals (project, subject, state);"
    "CREATE INDEX snapshots_by_project ON snapshots (project);"
    "CREATE INDEX snapshots_by_session ON snapshots (document ->> 'session');"
    "CREATE TABLE downloads (session TEXT NOT NULL, id TEXT NOT NULL, project TEXT NOT NULL,"
    "  subject TEXT NOT NULL, state TEXT NOT NULL, size INTEGER NOT NULL, kept_ms INTEGER NOT NULL,"
    "  document TEXT NOT NULL, UNIQUE (session, id));"
    "CREATE INDEX downloads_by_state ON downloads (state);"
    "CREATE INDEX downloads_by_project ON downloads (project, state);"
    "CREATE INDEX downloads_held ON downloads (project, kept_ms, size, state) WHERE state = 'held';"
    "CREATE TABLE webhook_outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL,"
    "  document TEXT NOT NULL);"
    "CREATE INDEX webhook_outbox_by_session ON webhook_outbox (session);"
    "CREATE TABLE webhook_cursors (session TEXT UNIQUE NOT NULL, seq INTEGER NOT NULL);"
    /* A profile gets the policy of the session that saved it, if that session is still known. */
    "UPDATE profiles SET document = json_set(profiles.document, '$.policy',"
    "  sessions.document -> 'policy') FROM sessions"
    "  WHERE sessions.id = profiles.document ->> 'saved_by';",

    "CREATE TABLE extensions (project TEXT NOT NULL, name TEXT NOT NULL, hash TEXT NOT NULL,"
    "  document TEXT NOT NULL, UNIQUE (project, name));"
    "CREATE INDEX extensions_by_project ON extensions (project);"
    "CREATE INDEX extensions_by_hash ON extensions (project, hash);"
    "DROP INDEX downloads_held;"
    "CREATE INDEX downloads_kept ON downloads (project, size, state)"
    "  WHERE state IN ('held', 'released');",

    "CREATE TABLE volumes (project TEXT NOT NULL, name TEXT NOT NULL, policy_changed_at TEXT,"
    "  document TEXT NOT NULL, UNIQUE (project, name));"
    "CREATE INDEX volumes_by_project ON volumes (project);",
};

const size_t MIGRATION_COUNT = ARRAY_SIZE(MIGRATIONS);
