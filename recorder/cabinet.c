#include "recorder/cabinet.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/indexer.h"
#include "recorder/lock.h"
#include "recorder/notary.h"
#include "recorder/shards.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Replays are numbered from the clock, so that a restart needs no stored counter. In these units
 * the numbers fit the index until the year 2248. */
#define NUMBER_UNIT_MS 64

DEFINE_CLEANUP(DIR, closedir)

/* The clock may have gone back since they were given out. */
static bool recall_numbers(struct cabinet *cabinet, struct error *err)
{
    CLEANUP(index_close_cleanup) struct index *index = index_open(cabinet->index_path, err);
    if (index)
        cabinet->last_number = catalog_last_number(index);
    return index && index_check(index, err);
}

static bool open_parts(struct cabinet *cabinet, struct error *err)
{
    if (!file_make_folder(cabinet->path, 0700, err))
        return false;
    cabinet->folder = open(cabinet->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cabinet->folder < 0)
        return error_errno(err, "cannot open it");
    return (cabinet->keyring = keyring_open(cabinet->folder, err)) &&
           (cabinet->journal = journal_open(cabinet->folder, cabinet->keyring, err)) &&
           index_prepare(cabinet->index_path, err) && recall_numbers(cabinet, err);
}

struct cabinet *cabinet_open(const char *path, struct error *err)
{
    struct cabinet *cabinet = NEW(struct cabinet);
    *cabinet = (struct cabinet){
        .path = xstrdup(path),
        .index_path = xasprintf("%s/" INDEX_FILE, path),
        .folder = -1,
        .calendar = CALENDAR_INITIALIZER,
        .write_lock = PTHREAD_MUTEX_INITIALIZER,
        .write_turnstile = PTHREAD_MUTEX_INITIALIZER,
        .recovery_lock = PTHREAD_MUTEX_INITIALIZER,
        .survey_lock = PTHREAD_MUTEX_INITIALIZER,
        .unsettled_lock = PTHREAD_MUTEX_INITIALIZER,
        .unsettled = json_object(),
    };
    if (open_parts(cabinet, err))
        return cabinet;
    error_prefix(err, "%s", path);
    cabinet_close(cabinet);
    return NULL;
}

void cabinet_close(struct cabinet *cabinet)
{
    if (!cabinet)
        return;
    journal_free(cabinet->journal);
    keyring_free(cabinet->keyring);
    json_decref(cabinet->unsettled);
    fd_close(&cabinet->folder);
    free(cabinet->index_path);
    free(cabinet->path);
    free(cabinet);
}

void cabinet_set_running(struct cabinet *cabinet, const char *id, bool running)
{
    HOLD(&cabinet->unsettled_lock);
    json_object_set_new(cabinet->unsettled, id, json_boolean(running));
}

bool cabinet_is_running(struct cabinet *cabinet, const char *id)
{
    HOLD(&cabinet->unsettled_lock);
    return json_is_true(json_object_get(cabinet->unsettled, id));
}

/* A replay whose session does not run is either settled or waiting for another try. */
static void set_settled(struct cabinet *cabinet, const char *id, bool settled)
{
    HOLD(&cabinet->unsettled_lock);
    if (json_is_true(json_object_get(cabinet->unsettled, id)))
        return;
    if (settled)
        json_object_del(cabinet->unsettled, id);
    else
        json_object_set_new(cabinet->unsettled, id, json_false());
}

static bool is_unsettled(struct cabinet *cabinet, const char *id)
{
    HOLD(&cabinet->unsettled_lock);
    return !cabinet->surveyed || json_object_get(cabinet->unsettled, id);
}

static json_t *copy_unsettled(struct cabinet *cabinet)
{
    HOLD(&cabinet->unsettled_lock);
    return json_copy(cabinet->unsettled);
}

static int64_t take_number(struct cabinet *cabinet)
{
    HOLD(&cabinet->unsettled_lock);
    int64_t by_clock = clock_wall_ms() / NUMBER_UNIT_MS;
    return cabinet->last_number = MAX(cabinet->last_number + 1, by_clock);
}

static json_t *create_file(struct cabinet *cabinet, const char *name, const json_t *session,
                           struct error *err)
{
    /* Under another name at first, so that no reader meets a file without a header. */
    AUTO_FREE char *draft = xasprintf("%s.new", name);
    AUTO_CLOSE int fd =
        openat(cabinet->folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0) {
        error_errno(err, "cannot create the replay");
        return NULL;
    }
    AUTO_KEY EVP_PKEY *key = keyring_signer(cabinet->keyring);
    json_auto_t *credentials = notary_begin(fd, key, session, take_number(cabinet), err);
    bool named = credentials && (linkat(cabinet->folder, draft, cabinet->folder, name, 0) == 0 ||
                                 error_errno(err, "cannot create the replay"));
    unlinkat(cabinet->folder, draft, 0);
    return named ? STEAL(credentials) : NULL;
}

json_t *cabinet_begin(struct cabinet *cabinet, const json_t *session, struct error *err)
{
    const char *id = json_get_string(session, "id", "");
    if (!replay_id_is_valid(id)) {
        error_set(err, ERROR_BAD_REQUEST, "a replay's id must match [A-Za-z0-9_-]{1,64}");
        return NULL;
    }
    cabinet_set_running(cabinet, id, true);
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    json_t *credentials = create_file(cabinet, name, session, err);
    if (!credentials) {
        err->code = ERROR_RECORDING_FAILED;
        cabinet_set_running(cabinet, id, false);
        return NULL;
    }
    cabinet->has_new_name = true;
    json_object_set_new(credentials, "path", json_sprintf("%s/%s", cabinet->path, name));
    return credentials;
}

static bool not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no replay %s",
                     replay_id_is_valid(id) ? id : "with that id");
}

static int open_file(struct cabinet *cabinet, const char *id, struct error *err)
{
    if (!replay_id_is_valid(id)) {
        not_found(id, err);
        return -1;
    }
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    int fd = openat(cabinet->folder, name, O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        not_found(id, err);
    else if (fd < 0)
        error_errno(err, "cannot open replay %s", id);
    return fd;
}

static bool follow(struct cabinet *cabinet, struct index *index, int fd, const char *id,
                   struct replay *replay, struct error *err)
{
    struct stat file;
    if (catalog_find(index, id, replay) && !*replay->problem && fstat(fd, &file) == 0 &&
        (uint64_t)file.st_size == replay->scanned.chain.offset)
        return true;

    for (bool more = true; more;) {
        if (cabinet->stopping)
            return error_set(err, ERROR_CANCELLED, "the server is stopping");
        CABINET_WRITING(cabinet);
        if (fstat(fd, &file) < 0 || !file.st_nlink)
            return not_found(id, err);
        AUTO_KEY_SET struct key_set keys = keyring_trusted(cabinet->keyring);
        if (!indexer_advance(index, fd, id, &keys, replay, &more, err))
            return false;
    }
    return true;
}

static bool forget(struct cabinet *cabinet, struct index *index, int64_t number, struct error *err)
{
    CABINET_WRITING(cabinet);
    return catalog_forget(index, number, err);
}

static bool recover(struct cabinet *cabinet, struct index *index, int fd, const char *id,
                    struct replay *replay, struct error *err)
{
    HOLD(&cabinet->recovery_lock);
    AUTO_KEY EVP_PKEY *key = keyring_signer(cabinet->keyring);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(cabinet->keyring);
    bool changed;
    if (!notary_recover(fd, key, &keys, &changed, err))
        return err->code == ERROR_WRONG_STATE; /* its worker has yet to go */
    if (changed)
        log_warning("replay %s had no seal, and is recovered", id);
    /* After a power cut the index may know records that the file has lost. */
    if (changed && *replay->problem && !forget(cabinet, index, replay->number, err))
        return false;
    return follow(cabinet, index, fd, id, replay, err);
}

json_t *cabinet_reopen(struct cabinet *cabinet, struct index *index, const char *id,
                       struct error *err)
{
    AUTO_CLOSE int fd = open_file(cabinet, id, err);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(cabinet->keyring);
    struct chain end;
    json_auto_t *credentials = fd >= 0 ? notary_reopen(fd, &keys, &end, err) : NULL;
    json_object_set_new(credentials, "path",
                        json_sprintf("%s/%s" REPLAY_SUFFIX, cabinet->path, id));
    /* After a power cut the index may know records that the file has lost. */
    struct replay replay;
    bool stale = credentials && catalog_find(index, id, &replay) &&
                 (*replay.problem || replay.scanned.chain.offset > end.offset);
    return !stale || forget(cabinet, index, replay.number, err) ? STEAL(credentials) : NULL;
}

static bool is_open(const struct replay *replay)
{
    return replay->scanned.chain.records && replay->scanned.phase == PHASE_OPEN;
}

static bool bring_up_to_date(struct cabinet *cabinet, struct index *index, int fd, const char *id,
                             struct replay *replay, struct error *err)
{
    /* Asked first: if the session ends meanwhile, there may be more to read. */
    if (cabinet_is_running(cabinet, id))
        return follow(cabinet, index, fd, id, replay, err);
    bool done = follow(cabinet, index, fd, id, replay, err);
    /* Recovery reads the whole file, so a damaged one is not tried at every request. */
    if (done && is_open(replay) && (!*replay->problem || is_unsettled(cabinet, id)))
        done = recover(cabinet, index, fd, id, replay, err);
    set_settled(cabinet, id, done && (!is_open(replay) || *replay->problem));
    return done;
}

int cabinet_find(struct cabinet *cabinet, struct index *index, const char *project, const char *id,
                 bool may_lag, struct replay *replay, struct error *err)
{
    AUTO_CLOSE int fd = open_file(cabinet, id, err);
    if (fd < 0)
        return -1;
    bool current = bring_up_to_date(cabinet, index, fd, id, replay, err);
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

bool cabinet_read(struct cabinet *cabinet, struct index *index, const char *project, const char *id,
                  struct playback *playback, struct error *err)
{
    struct replay current;
    int fd = cabinet_find(cabinet, index, project, id, false, &current, err);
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

static void add_holds(struct cabinet *cabinet, json_t *description)
{
    json_auto_t *holds = journal_holds(cabinet->journal, json_get_string(description, "id", ""));
    holds_describe(description, holds);
}

json_t *cabinet_describe(struct cabinet *cabinet, struct index *index, const struct replay *replay)
{
    json_t *description = catalog_describe(index, replay);
    add_holds(cabinet, description);
    return description;
}

static bool catch_up_one(struct cabinet *cabinet, struct index *index, const char *id,
                         struct error *err)
{
    struct replay replay;
    AUTO_CLOSE int fd = cabinet_find(cabinet, index, NULL, id, false, &replay, err);
    if (fd < 0 && err->code == ERROR_NOT_FOUND)
        set_settled(cabinet, id, true);
    else if (fd < 0)
        return error_prefix(err, "replay %s", id);
    return true;
}

static bool forget_missing(struct cabinet *cabinet, struct index *index, struct error *err)
{
    struct replay replay = {.number = -1};
    while (catalog_find_after(index, replay.number, &replay)) {
        AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, replay.id);
        if (faccessat(cabinet->folder, name, F_OK, 0) < 0 && errno == ENOENT &&
            !forget(cabinet, index, replay.number, err))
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

static int64_t number_of(struct cabinet *cabinet, struct index *index, const char *id)
{
    struct replay replay;
    struct error err;
    if (catalog_find(index, id, &replay))
        return replay.number;
    AUTO_CLOSE int fd = open_file(cabinet, id, &err);
    AUTO_SCANNER struct scanner scanner = scanner_of(fd, NULL);
    return fd >= 0 && scanner_next(&scanner, &err) == SCAN_RECORD
               ? json_get_integer(scanner.json, "number", 0)
               : 0;
}

/* Oldest first, since only then do the replays spread over the index's shards. */
static bool survey(struct cabinet *cabinet, struct index *index, struct error *err)
{
    CLEANUP(closedir_cleanup) DIR *listing = opendir(cabinet->path);
    if (!listing)
        return error_errno(err, "cannot list %s", cabinet->path);
    AUTO_BUFFER struct buffer list = {0};
    for (struct dirent *entry; !cabinet->stopping && (entry = readdir(listing));) {
        if (!text_ends_with(entry->d_name, REPLAY_SUFFIX))
            continue;
        char *id = xstrndup(entry->d_name, strlen(entry->d_name) - strlen(REPLAY_SUFFIX));
        buffer_append(&list, &(struct listed){number_of(cabinet, index, id), id},
                      sizeof(struct listed));
    }
    struct listed *files = (struct listed *)list.data;
    size_t count = list.length / sizeof(*files);
    if (count)
        qsort(files, count, sizeof(*files), compare_listed);
    for (size_t i = 0; i < count; i++) {
        /* One unreadable file must not hide the others. */
        if (!cabinet->stopping && !catch_up_one(cabinet, index, files[i].id, err))
            log_warning("%s", err->message);
        free(files[i].id);
    }
    cabinet->surveyed = forget_missing(cabinet, index, err);
    return cabinet->surveyed;
}

static bool survey_once(struct cabinet *cabinet, struct index *index, struct error *err)
{
    HOLD(&cabinet->survey_lock);
    return cabinet->surveyed || survey(cabinet, index, err);
}

bool cabinet_catch_up(struct cabinet *cabinet, struct index *index, struct error *err)
{
    if (atomic_exchange(&cabinet->has_new_name, false) && fsync(cabinet->folder) < 0)
        log_warning("cannot sync %s: %s", cabinet->path, strerror(errno));
    bool current = survey_once(cabinet, index, err);
    json_auto_t *unsettled = copy_unsettled(cabinet);
    const char *id;
    json_t *running;
    json_object_foreach(unsettled, id, running) {
        struct error failure;
        if (!catch_up_one(cabinet, index, id, &failure)) {
            *err = failure;
            current = false;
            if (failure.code == ERROR_UNAVAILABLE)
                break; /* each of the others would wait for the lock too */
        }
    }
    return current;
}

json_t *cabinet_search(struct cabinet *cabinet, struct index *index, const struct search *search,
                       struct error *err)
{
    /* On a full disk the list is what an admin needs in order to make room. */
    struct error lag;
    bool current = cabinet_catch_up(cabinet, index, &lag);
    json_t *page = search_run(index, search, err);
    if (page && !current)
        json_object_set_new(page, "warning", json_sprintf("may be incomplete: %s", lag.message));

    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(page, "items"), i, item)
        add_holds(cabinet, item);
    return page;
}

static bool clear_index(struct cabinet *cabinet, struct index *index, struct error *err)
{
    CABINET_WRITING(cabinet);
    index_run(index, "BEGIN IMMEDIATE", "");
    shards_drop_all(index);
    index_make_tables(index);
    index_run(index, "COMMIT", "");
    return index_check(index, err);
}

json_t *cabinet_reindex(struct cabinet *cabinet, struct index *index, struct error *err)
{
    HOLD(&cabinet->survey_lock);
    cabinet->surveyed = false;
    if (!clear_index(cabinet, index, err) || !survey(cabinet, index, err))
        return NULL;
    json_auto_t *totals = catalog_totals(index);
    return index_check(index, err) ? STEAL(totals) : NULL;
}
