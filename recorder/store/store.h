/* The folder of replay files, with its keys, journal and index. It keeps the index in step with the
 * files, and recovers those whose worker left no seal.
 *
 * Any thread may call, with its own connection to the index. A function that takes an index may
 * block. Where a function takes a `project`, other projects' replays are not found; NULL reaches
 * them all. */
#pragma once

#include "recorder/store/journal.h"
#include "recorder/store/playback.h"
#include "recorder/store/retention_clock.h"
#include "recorder/store/search.h"

#include <pthread.h>
#include <stdatomic.h>

#define REPLAY_SUFFIX ".replay"

struct replay_store {
    char *path;
    char *index_path;
    int folder;
    struct keyring *keyring;
    struct journal *journal;
    struct retention_clock clock;
    bool has_archive;     /* to which closed replays are copied */
    atomic_bool stopping; /* makes long work give up */

    pthread_mutex_t write_lock, write_turnstile; /* for changes to the index or to a closed file */
    pthread_mutex_t recovery_lock;
    pthread_mutex_t survey_lock;
    atomic_bool surveyed;         /* the index has been compared with the folder */
    atomic_bool has_new_name;     /* the folder needs an fsync for a new file */
    pthread_mutex_t pending_lock; /* guards the fields below */
    int64_t last_number;
    json_t *pending; /* by id: true while the session runs, false until its file is closed */
};

#define REPLAY_STORE_WRITING(store) HOLD_IN_TURN(&(store)->write_lock, &(store)->write_turnstile)

/* Creates the folder if need be. */
struct replay_store *replay_store_open(const char *path, struct error *err);
/* Accepts NULL. */
void replay_store_close(struct replay_store *store);

/* Creates a session's file, and returns the credentials for its writer with the file's `path`. */
json_t *replay_store_begin(struct replay_store *store, const json_t *session, struct error *err);
/* For a running session whose worker has gone: the credentials for the next, less the key. */
json_t *replay_store_reopen(struct replay_store *store, struct index *index, const char *id,
                            struct error *err);
/* Says whether the session has a worker. */
void replay_store_set_running(struct replay_store *store, const char *id, bool running);
bool replay_store_is_running(struct replay_store *store, const char *id);

/* Brings one replay's row up to date and returns its file, open, or -1. With `may_lag`, a row that
 * cannot be brought up to date, as on a full disk, will do. */
int replay_store_find(struct replay_store *store, struct index *index, const char *project,
                      const char *id, bool may_lag, struct replay *replay, struct error *err);
/* The same, for reading from a snapshot of the index. */
bool replay_store_read(struct replay_store *store, struct index *index, const char *project,
                       const char *id, struct playback *playback, struct error *err);
/* The replay as the API gives it. */
json_t *replay_store_describe(struct replay_store *store, struct index *index,
                              const struct replay *replay);

/* Brings the whole index up to date. */
bool replay_store_catch_up(struct replay_store *store, struct index *index, struct error *err);
json_t *replay_store_search(struct replay_store *store, struct index *index,
                            const struct search *search, struct error *err);
/* Empties the index, fills it from the files and returns {replays, events, damaged}. */
json_t *replay_store_reindex(struct replay_store *store, struct index *index, struct error *err);
