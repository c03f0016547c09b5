#include "recorder/store/store.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/store/indexer.h"
#include "recorder/store/shards.h"
#include "recorder/store/signer.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Replays are numbered from the clock, so that a restart needs no stored counter. In these units
 * the numbers fit the index until the year 2248. */
#define NUMBER_UNIT_MS 64

DEFINE_CLEANUP(DIR, closedir)

/* New numbers must be above the stored ones, even if the clock has gone back. */
static bool load_last_number(struct replay_store *store, struct error *err)
{
    CLEANUP(index_close_cleanup) struct index *index = index_open(store->index_path, err);
    if (index)
        store->last_number = catalog_last_number(index);
    return index && index_check(index, err);
}

static bool open_parts(struct replay_store *store, struct error *err)
{
    if (!file_make_folder(store->path, 0700, err))
        return false;
    store->folder = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->folder < 0)
        return error_errno(err, "cannot open it");
    return (store->keyring = keyring_open(store->folder, err)) &&
           (store->journal = journal_open(store->folder, store->keyring, err)) &&
           index_prepare(store->index_path, err) && load_last_number(store, err);
}

struct replay_store *replay_store_open(const char *path, struct error *err)
{
    struct replay_store *store = NEW(struct replay_store);
    *store = (struct replay_store){
        .path = xstrdup(path),
        .index_path = xasprintf("%s/" INDEX_FILE, path),
        .folder = -1,
        .clock = RETENTION_CLOCK_INITIALIZER,
        .write_lock = PTHREAD_MUTEX_INITIALIZER,
        .write_turnstile = PTHREAD_MUTEX_INITIALIZER,
        .recovery_lock = PTHREAD_MUTEX_INITIALIZER,
        .survey_lock = PTHREAD_MUTEX_INITIALIZER,
        .pending_lock = PTHREAD_MUTEX_INITIALIZER,
        .pending = json_object(),
    };
    if (open_parts(store, err))
        return store;
    error_prefix(err, "%s", path);
    replay_store_close(store);
    return NULL;
}

void replay_store_close(struct replay_store *store)
{
    if (!store)
        return;
    journal_free(store->journal);
    keyring_free(store->keyring);
    json_decref(store->pending);
    fd_close(&store->folder);
    free(store->index_path);
    free(store->path);
    free(store);
}

void replay_store_set_running(struct replay_store *store, const char *id, bool running)
{
    HOLD(&store->pending_lock);
    json_object_set_new(store->pending, id, json_boolean(running));
}

bool replay_store_is_running(struct replay_store *store, const char *id)
{
    HOLD(&store->pending_lock);
    return json_is_true(json_object_get(store->pending, id));
}

/* Takes a replay off the pending list, or keeps it there for a retry. A running one stays. */
static void set_caught_up(struct replay_store *store, const char *id, bool caught_up)
{
    HOLD(&store->pending_lock);
    if (json_is_true(json_object_get(store->pending, id)))
        return;
    if (caught_up)
        json_object_del(store->pending, id);
    else
        json_object_set_new(store->pending, id, json_false());
}

static bool is_pending(struct replay_store *store, const char *id)
{
    HOLD(&store->pending_lock);
    return !store->surveyed || json_object_get(store->pending, id);
}

static json_t *copy_pending(struct replay_store *store)
{
    HOLD(&store->pending_lock);
    return json_copy(store->pending);
}

static int64_t take_number(struct replay_store *store)
{
    HOLD(&store->pending_lock);
    int64_t by_clock = clock_wall_ms() / NUMBER_UNIT_MS;
    return store->last_number = MAX(store->last_number + 1, by_clock);
}

static json_t *create_file(struct replay_store *store, const char *name, const json_t *session,
                           struct error *err)
{
    /* Under another name at first, so that no reader meets a file without a header. */
    AUTO_FREE char *draft = xasprintf("%s.new", name);
    AUTO_CLOSE int fd =
        openat(store->folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0) {
        error_errno(err, "cannot create the replay");
        return NULL;
    }
    AUTO_KEY EVP_PKEY *key = keyring_signer(store->keyring);
    json_auto_t *credentials = signer_begin(fd, key, session, take_number(store), err);
    bool named = credentials && (linkat(store->folder, draft, store->folder, name, 0) == 0 ||
                                 error_errno(err, "cannot create the replay"));
    unlinkat(store->folder, draft, 0);
    return named ? STEAL(credentials) : NULL;
}

json_t *replay_store_begin(struct replay_store *store, const json_t *session, struct error *err)
{
    const char *id = json_get_string(session, "id", "");
    if (!replay_id_is_valid(id)) {
        error_set(err, ERROR_BAD_REQUEST, "a replay's id must match [A-Za-z0-9_-]{1,64}");
        return NULL;
    }
    replay_store_set_running(store, id, true);
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    json_t *credentials = create_file(store, name, session, err);
    if (!credentials) {
        err->code = ERROR_RECORDING_FAILED;
        replay_store_set_running(store, id, false);
        return NULL;
    }
    store->has_new_name = true;
    json_object_set_new(credentials, "path", json_sprintf("%s/%s", store->path, name));
    return credentials;
}

static bool not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no replay %s",
                     replay_id_is_valid(id) ? id : "with that id");
}

static int open_file(struct replay_store *store, const char *id, struct error *err)
{
    if (!replay_id_is_valid(id)) {
        not_found(id, err);
        return -1;
    }
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    int fd = openat(store->folder, name, O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        not_found(id, err);
    else if (fd < 0)
        error_errno(err, "cannot open replay %s", id);
    return fd;
}

static bool follow(struct replay_store *store, struct index *index, int fd, const char *id,
                   struct replay *replay, struct error *err)
{
    struct stat file;
    if (catalog_find(index, id, replay) && !*replay->problem && fstat(fd, &file) == 0 &&
        (uint64_t)file.st_size == replay->scanned.chain.offset)
        return true;

    AUTO_SCANNER struct scanner scanner = scanner_of(fd, NULL);
    for (bool more = true; more;) {
        if (store->stopping)
            return error_set(err, ERROR_CANCELLED, "the server is stopping");
        REPLAY_STORE_WRITING(store);
        if (fstat(fd, &file) < 0 || !file.st_nlink)
            return not_found(id, err);
        AUTO_KEY_SET struct key_set keys = keyring_trusted(store->keyring);
        scanner.keys = &keys;
        if (!indexer_advance(index, &scanner, id, replay, &more, err))
            return false;
    }
    return true;
}

static bool forget(struct replay_store *store, struct index *index, int64_t number,
                   struct error *err)
{
    REPLAY_STORE_WRITING(store);
    return catalog_forget(index, number, err);
}

static bool recover(struct replay_store *store, struct index *index, int fd, const char *id,
                    struct replay *replay, struct error *err)
{
    HOLD(&store->recovery_lock);
    AUTO_KEY EVP_PKEY *key = keyring_signer(store->keyring);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(store->keyring);
    bool changed;
    if (!signer_recover(fd, key, &keys, &changed, err))
        return err->code == ERROR_WRONG_STATE; /* its worker still holds the lock */
    if (changed)
        log_warning("replay %s had no seal, and is recovered", id);
    /* After a power cut the index may know records that the file has lost. */
    if (changed && *replay->problem && !forget(store, index, replay->number, err))
        return false;
    return follow(store, index, fd, id, replay, err);
}

json_t *replay_store_reopen(struct replay_store *store, struct index *index, const char *id,
                            struct error *err)
{
    AUTO_CLOSE int fd = open_file(store, id, err);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(store->keyring);
    struct chain end;
    json_auto_t *credentials = fd >= 0 ? signer_reopen(fd, &keys, &end, err) : NULL;
    json_object_set_new(credentials, "path", json_sprintf("%s/%s" REPLAY_SUFFIX, store->path, id));
    /* After a power cut the index may know records that the file has lost. */
    struct replay replay;
    bool stale = credentials && catalog_find(index, id, &replay) &&
                 (*replay.problem || replay.scanned.chain.offset > end.offset);
    return !stale || forget(store, index, replay.number, err) ? STEAL(credentials) : NULL;
}

static bool is_open(const struct replay *replay)
{
    return replay->scanned.chain.records && replay->scanned.phase == PHASE_OPEN;
}

static bool bring_up_to_date(struct replay_store *store, struct index *index, int fd,
                             const char *id, struct replay *replay, struct error *err)
{
    /* Check this before reading: if the session ends meanwhile, there may be more to read. */
    if (replay_store_is_running(store, id))
        return follow(store, index, fd, id, replay, err);
    bool done = follow(store, index, fd, id, replay, err);
    /* Recovery reads the whole file, so a damaged one is not tried at every request. */
    if (done && is_open(replay) && (!*replay->problem || is_pending(store, id)))
        done = recover(store, index, fd, id, replay, err);
    set_caught_up(store, id, done && (!is_open(replay) || *replay->problem));
    return done;
}

int replay_store_find(struct replay_store *store, struct index *index, const char *project,
                      const char *id, bool may_lag, struct replay *replay, struct error *err)
{
    AUTO_CLOSE int fd = open_file(store, id, err);
    if (fd < 0)
        return -1;
    bool current = bring_up_to_date(store, index, fd, id, replay, err);
    if (!current && !catalog_find(index, id, replay)) {
        index_roll_back(index);
        return -1;
    }
    if (project && !text_equal(replay->project, project)) {
        not_found(id, err);
        return -1;
    }
    return current || may_lag ? fd_steal(&fd) : -1;
}

bool replay_store_read(struct replay_store *store, struct index *index, const char *project,
                       const char *id, struct playback *playback, struct error *err)
{
    struct replay current;
    int fd = replay_store_find(store, index, project, id, false, &current, err);
    if (fd < 0)
        return false;
    *playback = (struct playback){.index = index, .fd = fd};
    index_run(index, "BEGIN", "");
    if (catalog_find(index, id, &playback->replay) &&
        playback->replay.scanned.chain.offset >= current.scanned.chain.offset)
        return true;
    return index_check(index, err) &&
           error_set(err, ERROR_WRONG_STATE, "the replay is being deleted or indexed; try again");
}

static void add_holds(struct replay_store *store, json_t *description)
{
    json_auto_t *holds = journal_holds(store->journal, json_get_string(description, "id", ""));
    holds_describe(description, holds);
}

json_t *replay_store_describe(struct replay_store *store, struct index *index,
                              const struct replay *replay)
{
    json_t *description = catalog_describe(index, replay);
    add_holds(store, description);
    return description;
}

static bool catch_up_one(struct replay_store *store, struct index *index, const char *id,
                         struct error *err)
{
    struct replay replay;
    AUTO_CLOSE int fd = replay_store_find(store, index, NULL, id, false, &replay, err);
    if (fd < 0 && err->code == ERROR_NOT_FOUND)
        set_caught_up(store, id, true);
    else if (fd < 0)
        return error_prefix(err, "replay %s", id);
    return true;
}

static bool forget_missing(struct replay_store *store, struct index *index, struct error *err)
{
    struct replay replay = {.number = -1};
    while (catalog_find_after(index, replay.number, &replay)) {
        AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, replay.id);
        if (faccessat(store->folder, name, F_OK, 0) < 0 && errno == ENOENT &&
            !forget(store, index, replay.number, err))
            return false;
    }
    return index_check(index, err);
}

struct listed {
    int64_t number;
    char *id;
};

static int compare_listed(const void *a, const void *b)
{
    int64_t first = ((const struct listed *)a)->number, second = ((const struct listed *)b)->number;
    return (first > second) - (first < second);
}

static int64_t number_of(struct replay_store *store, struct index *index, const char *id)
{
    struct replay replay;
    struct error err;
    if (catalog_find(index, id, &replay))
        return replay.number;
    AUTO_CLOSE int fd = open_file(store, id, &err);
    AUTO_SCANNER struct scanner scanner = scanner_of(fd, NULL);
    return fd >= 0 && scanner_next(&scanner, &err) == SCAN_RECORD
               ? json_get_integer(scanner.json, "number", 0)
               : 0;
}

/* Indexes every file in the folder. Only in oldest-first order do replays spread over the
 * shards. */
static bool survey(struct replay_store *store, struct index *index, struct error *err)
{
    CLEANUP(closedir_cleanup) DIR *listing = opendir(store->path);
    if (!listing)
        return error_errno(err, "cannot list %s", store->path);
    AUTO_BUFFER struct buffer list = {0};
    for (struct dirent *entry; !store->stopping && (entry = readdir(listing));) {
        if (!text_ends_with(entry->d_name, REPLAY_SUFFIX))
            continue;
        char *id = xstrndup(entry->d_name, strlen(entry->d_name) - strlen(REPLAY_SUFFIX));
        buffer_append(&list, &(struct listed){number_of(store, index, id), id},
                      sizeof(struct listed));
    }
    struct listed *files = (struct listed *)list.data;
    size_t count = list.length / sizeof(*files);
    if (count)
        qsort(files, count, sizeof(*files), compare_listed);
    for (size_t i = 0; i < count; i++) {
        /* One unreadable file must not hide the others. */
        if (!store->stopping && !catch_up_one(store, index, files[i].id, err))
            log_warning("%s", err->message);
        free(files[i].id);
    }
    store->surveyed = forget_missing(store, index, err);
    return store->surveyed;
}

static bool survey_once(struct replay_store *store, struct index *index, struct error *err)
{
    HOLD(&store->survey_lock);
    return store->surveyed || survey(store, index, err);
}

bool replay_store_catch_up(struct replay_store *store, struct index *index, struct error *err)
{
    if (atomic_exchange(&store->has_new_name, false) && fsync(store->folder) < 0)
        log_warning("cannot sync %s: %s", store->path, strerror(errno));
    bool current = survey_once(store, index, err);
    json_auto_t *pending = copy_pending(store);
    const char *id;
    json_t *running;
    json_object_foreach(pending, id, running) {
        struct error failure;
        if (!catch_up_one(store, index, id, &failure)) {
            *err = failure;
            current = false;
            if (failure.code == ERROR_UNAVAILABLE)
                break; /* each of the others would wait for the lock too */
        }
    }
    return current;
}

json_t *replay_store_search(struct replay_store *store, struct index *index,
                            const struct search *search, struct error *err)
{
    /* Search even if indexing fails: on a full disk, an admin needs the list to make room. */
    struct error lag;
    bool current = replay_store_catch_up(store, index, &lag);
    json_t *page = search_run(index, search, err);
    if (page && !current)
        json_object_set_new(page, "warning", json_sprintf("may be incomplete: %s", lag.message));

    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(page, "items"), i, item)
        add_holds(store, item);
    return page;
}

static bool clear_index(struct replay_store *store, struct index *index, struct error *err)
{
    REPLAY_STORE_WRITING(store);
    index_run(index, "BEGIN IMMEDIATE", "");
    shards_drop_all(index);
    index_make_tables(index);
    index_run(index, "COMMIT", "");
    return index_check(index, err);
}

json_t *replay_store_reindex(struct replay_store *store, struct index *index, struct error *err)
{
    HOLD(&store->survey_lock);
    store->surveyed = false;
    if (!clear_index(store, index, err) || !survey(store, index, err))
        return NULL;
    json_auto_t *totals = catalog_totals(index);
    return index_check(index, err) ? STEAL(totals) : NULL;
}
