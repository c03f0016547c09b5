/* The queries of the tables that follow sessions. A function that takes no `err` records what has
 * already happened, and is deferred if the database cannot take it now. JSON arguments are
 * borrowed. A search that finds nothing fails with ERROR_NOT_FOUND. */
#pragma once

#include "server/daemon/store/database.h"
#include "server/protocol/limits.h"
#include "server/protocol/session_record.h"

/* lists.c */

enum table {
    TABLE_SESSIONS,
    TABLE_APPROVALS,
    TABLE_SNAPSHOTS,
    TABLE_DOWNLOADS,
};

/* A page of the documents that the token may see. `session` and `state` narrow it, unless NULL. */
json_t *store_list(struct database *database, enum table table, const struct token *token,
                   const char *session, const char *state, struct page page, struct error *err);

/* sessions.c */

bool store_session(struct database *database, const struct session_record *record,
                   struct error *err);
void store_session_change(struct database *database, const struct session_record *record);
json_t *store_find_session(struct database *database, const char *id, struct error *err);
/* The records of those that are live; or only of those that are starting. */
json_t *store_live_sessions(struct database *database, bool only_starting, struct error *err);
/* The live sessions of a project that use a profile, as [{id, read_only}]. */
json_t *store_profile_users(struct database *database, const char *project, const char *name,
                            struct error *err);
/* How many live sessions were made from a snapshot, or -1. */
int64_t store_count_snapshot_users(struct database *database, const char *id, struct error *err);
/* The latest session that the token's subject opened with this label `mcp`. */
json_t *store_find_mcp_session(struct database *database, const struct token *token,
                               const char *label, struct error *err);
/* Deletes a past session and its approvals. */
void store_forget_session(struct database *database, const char *id);

void store_approval(struct database *database, struct ownership ownership, json_t *approval);
void store_cancel_approvals(struct database *database, const char *session);
json_t *store_find_approval(struct database *database, const struct token *token, const char *id,
                            struct error *err);

/* saved.c */

bool store_snapshot(struct database *database, json_t *document, struct error *err);
json_t *store_find_snapshot(struct database *database, const struct token *token, const char *id,
                            struct error *err);
/* How many a session has made, or -1. */
int64_t store_count_snapshots(struct database *database, const char *session, struct error *err);
bool store_delete_snapshot(struct database *database, const char *id, struct error *err);

void store_profile(struct database *database, json_t *document);
/* With `delete`, it also deletes the row. */
json_t *store_find_profile(struct database *database, const char *project, const char *name,
                           bool delete, struct error *err);
/* Those that match the `profiles` of a token's document, or all if that is NULL. */
json_t *store_list_profiles(struct database *database, const char *project, json_t *grants,
                            struct page page, struct error *err);

/* A project's quotas, which are {} if none is set. */
json_t *store_quota(struct database *database, const char *project, struct error *err);
/* What it uses of each. In place of a sum, `memory_mib` lists the sizes of its sessions. */
json_t *store_quota_use(struct database *database, const char *project, struct error *err);

/* volumes.c */

bool store_volume(struct database *database, json_t *document, struct error *err);
json_t *store_find_volume(struct database *database, const char *project, const char *name,
                          struct error *err);
/* Those that match the `volumes` of a token's document, or all if that is NULL. */
json_t *store_list_volumes(struct database *database, const char *project, json_t *grants,
                           struct page page, struct error *err);
/* The live sessions of a project that use a volume, as [{id, path, read_only}]. */
json_t *store_volume_users(struct database *database, const char *project, const char *name,
                           struct error *err);
/* Returns the new document. */
json_t *store_volume_quota(struct database *database, const char *project, const char *name,
                           int64_t quota_bytes, struct error *err);
/* Steals `members`, and sets them in its document. */
void store_volume_change(struct database *database, const char *project, const char *name,
                         json_t *members);
/* It is being saved under `policy`, which is stolen, and NULL if it is not known. */
void store_volume_policy(struct database *database, const char *project, const char *name,
                         json_t *policy);
/* 1 if that has changed its `policy` since a time, or else 0, or -1. */
int64_t store_count_volume_policy_changes(struct database *database, const char *project,
                                          const char *name, const char *since, struct error *err);
bool store_delete_volume(struct database *database, const char *project, const char *name,
                         struct error *err);

/* extensions.c */

/* Replaces the one of the same project and name. */
bool store_extension(struct database *database, json_t *document, struct error *err);
json_t *store_find_extension(struct database *database, const char *project, const char *name,
                             struct error *err);
/* An array, newest first: the same files may be approved under several names. */
json_t *store_find_extensions_by_hash(struct database *database, const char *project,
                                      const char *hash, struct error *err);
json_t *store_list_extensions(struct database *database, const char *project, struct page page,
                              struct error *err);
/* Returns the document that it had. */
json_t *store_delete_extension(struct database *database, const char *project, const char *name,
                               struct error *err);

/* downloads.c */

void store_download(struct database *database, json_t *download, int64_t kept_ms);
void store_download_change(struct database *database, json_t *download);
json_t *store_find_download(struct database *database, const char *session, const char *id,
                            struct error *err);
/* [bytes, count] of the held and released downloads, by project. */
json_t *store_held_totals(struct database *database, struct error *err);
/* Those after a row, oldest first, each as [row, project, session, id, size, kept_ms]. */
json_t *store_held_downloads(struct database *database, int64_t after, int limit,
                             struct error *err);
/* Deletes a session's downloads, and returns those that were held. */
json_t *store_forget_downloads(struct database *database, const char *session);

/* webhook.c. A power cut may undo these writes, and the events are then sent again. */

void store_outbox_add(struct database *database, json_t *event);
/* The first event after that number, as [number, event]. */
json_t *store_outbox_next(struct database *database, int64_t after, struct error *err);
void store_outbox_remove(struct database *database, int64_t up_to);
int64_t store_outbox_count(struct database *database);
/* How far the outbox has each session's events, as [[session, seq], ...]. */
json_t *store_cursors(struct database *database, struct error *err);
void store_cursor(struct database *database, const char *session, int64_t seq);
void store_forget_cursor(struct database *database, const char *session);

/* erasure.c */

/* Removes the database's copies of what was erased from a replay; `erasure` is {replay, seq, type}.
 * The session's approvals keep only who decided what and when, and its last page is forgotten. Its
 * kept downloads and the webhook's outbox lose their copies of the event. */
void store_erasure(struct database *database, const json_t *erasure);
