/* The inside of the archive, for the files of this folder. */
#pragma once

#include "server/daemon/archive/archive.h"
#include "server/daemon/archive/metadata.h"

struct archive {
    const struct archive_settings *settings;
    struct credentials *credentials;
    struct replay_store *store;
    atomic_size_t keys_sent;
    atomic_bool expiry_is_due;

    pthread_mutex_t progress_lock; /* guards the next two, and the sending of the journal */
    uint64_t journal_sent;         /* a cursor */
    int64_t changes_seen_ms;

    pthread_mutex_t claims_lock;
    pthread_cond_t claim_ended;
    json_t *claims; /* the ids that a thread is working on */
    json_t *unsent; /* see archive_set_unsent(); under the same lock */

    /* Only archive_synchronize() uses these. */
    int64_t poll_due_ms, expiry_due_ms;
    json_t *changes_seen; /* the names of the change objects that were already handled */
    json_t *postponed;    /* by id: when to retry a replay that failed */
};

/* Needs `progress_lock`. */
bool archive_save_progress(struct archive *archive, struct error *err);

/* Keeps other threads from a replay's metadata and file until the end of the scope. */
struct claim {
    struct archive *archive;
    const char *id;
};

struct claim claim_take(struct archive *archive, const char *id);
void claim_end(struct claim *claim);
#define CLAIM(archive, id) \
    __attribute__((unused)) CLEANUP(claim_end) struct claim claim_ = claim_take(archive, id)

/* The servers' public keys go to the bucket before anything that they signed. */
bool keys_send(struct archive_client *client, struct error *err);
bool keys_fetch(struct archive_client *client, struct error *err);

/* Carries out in the bucket the holds, releases and deletions that are new in the journal. */
bool outbox_send(struct archive_client *client, struct error *err);

/* Makes this server's copy of a replay and the archive's agree. With `fetch`, a copy is fetched if
 * there is none here and it is in `project`. Call outbox_send() first. */
bool copy_reconcile(struct archive_client *client, const char *id, bool fetch, const char *project,
                    struct error *err);
/* Takes the archive's file in place of `ours`, which may be NULL, keeping the notes of both. */
bool merge_download(struct archive_client *client, const struct metadata *metadata,
                    const struct replay *ours, struct error *err);
/* Removes the downloads that a crash left. */
void merge_remove_drafts(const struct replay_store *store);
