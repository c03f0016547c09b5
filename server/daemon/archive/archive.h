/* Copies of ended replays in an S3-compatible bucket, which any number of servers may share. The
 * index says which files have yet to go there and the journal which holds and deletions, so work
 * that fails or is cut short is taken up again, after a restart too.
 *
 * Any thread may call, with a visit of its own. All that takes a visit blocks. */
#pragma once

#include "recorder/store/store.h"
#include "server/daemon/archive/bucket.h"

#define ARCHIVE_PROGRESS_FILE "archive.json"

/* Borrows both. Does not contact the store. */
struct archive *archive_open(const struct archive_settings *settings, struct replay_store *store,
                             struct error *err);
/* Accepts NULL. */
void archive_close(struct archive *archive);
/* For a server without an archive: learns whether an earlier run had one, which may have holds. */
bool archive_recall(struct replay_store *store, bool *had_one, struct error *err);

/* A replay is unsent from its beginning in this process until its metadata is written. Of any
 * other, only the bucket can tell that it is not there: the index may be new, or behind. */
void archive_set_unsent(struct archive *archive, const char *id, bool unsent);
bool archive_is_unsent(struct archive *archive, const char *id);

struct visit {
    struct archive *archive;
    struct replay_store *store;
    struct index *index;
    struct bucket *bucket;
    json_t *deleted; /* an array, which gains the ids of replays that this server had to delete */
};

struct visit visit_begin(struct archive *archive, struct index *index, json_t *deleted);
void visit_end(struct visit *visit);
#define AUTO_VISIT CLEANUP(visit_end)

/* Sends what is new here, and now and then looks for what other servers have changed. It contacts
 * the store only if there is something to do. One thread at a time. */
bool archive_make_round(struct visit *visit, struct error *err);
/* Makes the next round apply the projects' `archive_max_age_s`. */
void archive_expire_soon(struct archive *archive);

/* Brings this server's copy of a replay up to the archive's, and fetches it if there is none. It is
 * no failure if the archive has no such replay in `project`, where NULL means any. */
bool archive_refresh(struct visit *visit, const char *project, const char *id, struct error *err);

/* What is NULL or zero does not narrow the list. The times are those at which replays began. */
struct archive_query {
    const char *project;
    int64_t from_ms, to_ms;
    const char *cursor;
    size_t limit;
};

/* {items, next}, newest first. A page may be short. */
json_t *archive_list(struct visit *visit, const struct archive_query *query, struct error *err);
