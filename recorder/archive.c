#include "recorder/archive.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/indexer.h"
#include "recorder/lock.h"
#include "recorder/notary.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Replays are numbered from the clock, so that a restart needs no stored counter. In these units
 * the numbers fit the index until the year 2248. */
#define NUMBER_UNIT_MS 64

DEFINE_CLEANUP(DIR, closedir)

static bool open_parts(struct archive *archive, struct error *err)
{
    if (!file_make_folder(archive->path, 0700, err))
        return false;
    archive->folder = open(archive->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (archive->folder < 0)
        return error_errno(err, "cannot open it");
    return (archive->keyring = keyring_open(archive->folder, err)) &&
           (archive->journal = journal_open(archive->folder, archive->keyring, err)) &&
           index_prepare(archive->index_path, err);
}

struct archive *archive_open(const char *path, struct error *err)
{
    struct archive *archive = NEW(struct archive);
    *archive = (struct archive){
        .path = xstrdup(path),
        .index_path = xasprintf("%s/" INDEX_FILE, path),
        .folder = -1,
        .write_lock = PTHREAD_MUTEX_INITIALIZER,
        .write_turnstile = PTHREAD_MUTEX_INITIALIZER,
        .recovery_lock = PTHREAD_MUTEX_INITIALIZER,
        .survey_lock = PTHREAD_MUTEX_INITIALIZER,
        .unsettled_lock = PTHREAD_MUTEX_INITIALIZER,
        .unsettled = json_object(),
    };
    if (open_parts(archive, err))
        return archive;
    error_prefix(err, "%s", path);
    archive_close(archive);
    return NULL;
}

void archive_close(struct archive *archive)
{
    if (!archive)
        return;
    journal_free(archive->journal);
    keyring_free(archive->keyring);
    json_decref(archive->unsettled);
    fd_close(&archive->folder);
    free(archive->index_path);
    free(archive->path);
    free(archive);
}

void archive_set_running(struct archive *archive, const char *id, bool running)
{
    HOLD(&archive->unsettled_lock);
    json_object_set_new(archive->unsettled, id, json_boolean(running));
}

bool archive_is_running(struct archive *archive, const char *id)
{
    HOLD(&archive->unsettled_lock);
    return json_is_true(json_object_get(archive->unsettled, id));
}

/* A replay whose session does not run is either settled or waiting for another try. */
static void set_settled(struct archive *archive, const char *id, bool settled)
{
    HOLD(&archive->unsettled_lock);
    if (json_is_true(json_object_get(archive->unsettled, id)))
        return;
    if (settled)
        json_object_del(archive->unsettled, id);
    else
        json_object_set_new(archive->unsettled, id, json_false());
}

static bool is_unsettled(struct archive *archive, const char *id)
{
    HOLD(&archive->unsettled_lock);
    return !archive->surveyed || json_object_get(archive->unsettled, id);
}

static json_t *copy_unsettled(struct archive *archive)
{
    HOLD(&archive->unsettled_lock);
    return json_copy(archive->unsettled);
}

static int64_t take_number(struct archive *archive)
{
    HOLD(&archive->unsettled_lock);
    int64_t by_clock = clock_wall_ms() / NUMBER_UNIT_MS;
    return archive->last_number = MAX(archive->last_number + 1, by_clock);
}

static json_t *create_file(struct archive *archive, const char *name, const json_t *session,
                           struct error *err)
{
    /* Under another name at first, so that no reader meets a file without a header. */
    AUTO_FREE char *draft = xasprintf("%s.new", name);
    AUTO_CLOSE int fd =
        openat(archive->folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0) {
        error_errno(err, "cannot create the replay");
        return NULL;
    }
    AUTO_KEY EVP_PKEY *key = keyring_signer(archive->keyring);
    json_auto_t *credentials = notary_begin(fd, key, session, take_number(archive), err);
    bool named = credentials && (linkat(archive->folder, draft, archive->folder, name, 0) == 0 ||
                                 error_errno(err, "cannot create the replay"));
    unlinkat(archive->folder, draft, 0);
    return named ? STEAL(credentials) : NULL;
}

json_t *archive_begin(struct archive *archive, const json_t *session, struct error *err)
{
    const char *id = json_get_string(session, "id", "");
    if (!replay_id_is_valid(id)) {
        error_set(err, ERROR_BAD_REQUEST, "a replay's id must match [A-Za-z0-9_-]{1,64}");
        return NULL;
    }
    archive_set_running(archive, id, true);
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    json_t *credentials = create_file(archive, name, session, err);
    if (!credentials) {
        err->code = ERROR_RECORDING_FAILED;
        archive_set_running(archive, id, false);
        return NULL;
    }
    archive->has_new_name = true;
    json_object_set_new(credentials, "path", json_sprintf("%s/%s", archive->path, name));
    return credentials;
}

static bool not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no replay %s",
                     replay_id_is_valid(id) ? id : "with that id");
}

static int open_file(struct archive *archive, const char *id, struct error *err)
{
    if (!replay_id_is_valid(id)) {
        not_found(id, err);
        return -1;
    }
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    int fd = openat(archive->folder, name, O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        not_found(id, err);
    else if (fd < 0)
        error_errno(err, "cannot open replay %s", id);
    return fd;
}

static bool follow(struct archive *archive, struct index *index, int fd, const char *id,
                   struct replay *replay, struct error *err)
{
    struct stat file;
    if (catalog_find(index, id, replay) && !*replay->problem && fstat(fd, &file) == 0 &&
        (uint64_t)file.st_size == replay->scanned.chain.offset)
        return true;

    for (bool more = true; more;) {
        if (archive->stopping)
            return error_set(err, ERROR_CANCELLED, "the server is stopping");
        ARCHIVE_WRITING(archive);
        if (fstat(fd, &file) < 0 || !file.st_nlink)
            return not_found(id, err);
        AUTO_KEY_SET struct key_set keys = keyring_trusted(archive->keyring);
        if (!indexer_advance(index, fd, id, &keys, replay, &more, err))
            return false;
    }
    return true;
}

static bool forget(struct archive *archive, struct index *index, int64_t number, struct error *err)
{
    ARCHIVE_WRITING(archive);
    index_run(index, "BEGIN IMMEDIATE", "");
    catalog_remove(index, number);
    index_run(index, "COMMIT", "");
    return index_check(index, err);
}

static bool recover(struct archive *archive, struct index *index, int fd, const char *id,
                    struct replay *replay, struct error *err)
{
    HOLD(&archive->recovery_lock);
    AUTO_KEY EVP_PKEY *key = keyring_signer(archive->keyring);
    AUTO_KEY_SET struct key_set keys = keyring_trusted(archive->keyring);
    bool changed;
    if (!notary_recover(fd, key, &keys, &changed, err))
        return err->code == ERROR_WRONG_STATE; /* its worker has yet to go */
    if (changed)
        log_warning("replay %s had no seal, and is recovered", id);
    /* After a power cut the index may know records that the file has lost. */
    if (changed && *replay->problem && !forget(archive, index, replay->number, err))
        return false;
    return follow(archive, index, fd, id, replay, err);
}

static bool is_open(const struct replay *replay)
{
    return replay->scanned.chain.records && replay->scanned.phase == PHASE_OPEN;
}

static bool bring_up_to_date(struct archive *archive, struct index *index, int fd, const char *id,
                             struct replay *replay, struct error *err)
{
    /* Asked first: if the session ends meanwhile, there may be more to read. */
    if (archive_is_running(archive, id))
        return follow(archive, index, fd, id, replay, err);
    bool done = follow(archive, index, fd, id, replay, err);
    /* Recovery reads the whole file, so a damaged one is not tried at every request. */
    if (done && is_open(replay) && (!*replay->problem || is_unsettled(archive, id)))
        done = recover(archive, index, fd, id, replay, err);
    set_settled(archive, id, done && (!is_open(replay) || *replay->problem));
    return done;
}

int archive_find(struct archive *archive, struct index *index, const char *project, const char *id,
                 bool may_lag, struct replay *replay, struct error *err)
{
    AUTO_CLOSE int fd = open_file(archive, id, err);
    if (fd < 0)
        return -1;
    bool current = bring_up_to_date(archive, index, fd, id, replay, err);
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

bool archive_read(struct archive *archive, struct index *index, const char *project, const char *id,
                  struct playback *playback, struct error *err)
{
    struct replay current;
    int fd = archive_find(archive, index, project, id, false, &current, err);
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

static void add_hold(struct archive *archive, json_t *description)
{
    json_t *hold = journal_hold(archive->journal, json_get_string(description, "id", ""));
    json_object_set_new(description, "hold", hold ? hold : json_null());
}

json_t *archive_describe(struct archive *archive, struct index *index, const struct replay *replay)
{
    json_t *description = catalog_describe(index, replay);
    add_hold(archive, description);
    return description;
}

static bool catch_up_one(struct archive *archive, struct index *index, const char *id,
                         struct error *err)
{
    struct replay replay;
    AUTO_CLOSE int fd = archive_find(archive, index, NULL, id, false, &replay, err);
    if (fd < 0 && err->code == ERROR_NOT_FOUND)
        set_settled(archive, id, true);
    else if (fd < 0)
        return error_prefix(err, "replay %s", id);
    return true;
}

static bool forget_missing(struct archive *archive, struct index *index, struct error *err)
{
    struct replay replay = {.number = -1};
    while (catalog_find_after(index, replay.number, &replay)) {
        AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, replay.id);
        if (faccessat(archive->folder, name, F_OK, 0) < 0 && errno == ENOENT &&
            !forget(archive, index, replay.number, err))
            return false;
    }
    return index_check(index, err);
}

static bool survey(struct archive *archive, struct index *index, struct error *err)
{
    CLEANUP(closedir_cleanup) DIR *listing = opendir(archive->path);
    if (!listing)
        return error_errno(err, "cannot list %s", archive->path);
    for (struct dirent *entry; !archive->stopping && (entry = readdir(listing));) {
        if (!text_ends_with(entry->d_name, REPLAY_SUFFIX))
            continue;
        AUTO_FREE char *id = xstrndup(entry->d_name, strlen(entry->d_name) - strlen(REPLAY_SUFFIX));
        /* One unreadable file must not hide the others. */
        if (!catch_up_one(archive, index, id, err))
            log_warning("%s", err->message);
    }
    archive->surveyed = forget_missing(archive, index, err);
    return archive->surveyed;
}

static bool survey_once(struct archive *archive, struct index *index, struct error *err)
{
    HOLD(&archive->survey_lock);
    return archive->surveyed || survey(archive, index, err);
}

bool archive_catch_up(struct archive *archive, struct index *index, struct error *err)
{
    if (atomic_exchange(&archive->has_new_name, false) && fsync(archive->folder) < 0)
        log_warning("cannot sync %s: %s", archive->path, strerror(errno));
    bool current = survey_once(archive, index, err);
    json_auto_t *unsettled = copy_unsettled(archive);
    const char *id;
    json_t *running;
    json_object_foreach(unsettled, id, running) {
        struct error failure;
        if (!catch_up_one(archive, index, id, &failure)) {
            *err = failure;
            current = false;
        }
    }
    return current;
}

json_t *archive_search(struct archive *archive, struct index *index, const struct search *search,
                       struct error *err)
{
    /* On a full disk the list is what an admin needs in order to make room. */
    struct error lag;
    bool current = archive_catch_up(archive, index, &lag);
    json_t *page = search_run(index, search, err);
    if (page && !current)
        json_object_set_new(page, "warning", json_sprintf("may be incomplete: %s", lag.message));

    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(page, "items"), i, item)
        add_hold(archive, item);
    return page;
}

static bool clear_index(struct archive *archive, struct index *index, struct error *err)
{
    ARCHIVE_WRITING(archive);
    index_clear(index);
    return index_check(index, err);
}

json_t *archive_reindex(struct archive *archive, struct index *index, struct error *err)
{
    HOLD(&archive->survey_lock);
    archive->surveyed = false;
    if (!clear_index(archive, index, err) || !survey(archive, index, err))
        return NULL;
    json_auto_t *totals = catalog_totals(index);
    return index_check(index, err) ? STEAL(totals) : NULL;
}
