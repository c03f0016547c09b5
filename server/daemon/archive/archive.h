/* Copies of ended replays in an S3-compatible bucket, which any number of servers may share. The
 * index says which files have yet to go there and the journal which holds and deletions, so work
 * that fails or is cut short is taken up again, after a restart too.
 *
 * Any thread may call, with a client of its own. Every function that takes a client blocks. */
#pragma once

#include "recorder/store/store.h"
#include "server/daemon/archive/bucket.h"

#define ARCHIVE_PROGRESS_FILE "archive.json"

/* Borrows `settings` and `store`. Does not contact the bucket. */
struct archive *archive_open(const struct archive_settings *settings, struct replay_store *store,
                             struct error *err);
/* Accepts NULL. */
void archive_close(struct archive *archive);
/* For a server without an archive: learns whether an earlier run had one, which may have holds. */
bool archive_detect_earlier(struct replay_store *store, bool *had_one, struct error *err);

/* A replay is unsent from when it begins in this process until its metadata is written. For any
 * other replay, only the bucket can say that it is not archived, since the index may be new or out
 * of date. */
void archive_set_unsent(struct archive *archive, const char *id, bool unsent);
bool archive_is_unsent(struct archive *archive, const char *id);

/* What one thread needs to work on the archive: its own connections to the index and the bucket. */
struct archive_client {
    struct archive *archive;
    struct replay_store *store;
    struct index *index;
    struct bucket *bucket;
    json_t *deleted; /* an array, which gains the ids of replays that this server had to delete */
};

struct archive_client archive_client_open(struct archive *archive, struct index *index,
                                          json_t *deleted);
void archive_client_close(struct archive_client *client);
#define AUTO_ARCHIVE_CLIENT CLEANUP(archive_client_close)

/* Uploads what is new here, and periodically looks for what other servers have changed. It contacts
 * the bucket only if there is something to do. Only one thread may run it at a time. */
bool archive_synchronize(struct archive_client *client, struct error *err);
/* Makes the next archive_synchronize() apply the projects' `archive_max_age_s`. */
void archive_expire_soon(struct archive *archive);

/* Brings this server's copy of a replay up to the archive's, and fetches it if there is none. It is
 * no failure if the archive has no such replay in `project`, where NULL means any. */
bool archive_refresh(struct archive_client *client, const char *project, const char *id,
                     struct error *err);

/* What is NULL or zero does not narrow the list. The times are those at which replays began. */
struct archive_query {
    const char *project;
    int64_t from_ms, to_ms;
    const char *cursor;
    size_t limit;
};

/* {items, next}, newest first. A page may be short. */
json_t *archive_list(struct archive_client *client, const struct archive_query *query,
                     struct error *err);
