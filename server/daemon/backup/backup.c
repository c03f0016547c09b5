#include "server/daemon/backup/backup.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/backup/tree.h"
#include "server/machine/image/service_user.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_VERSION 1
#define MANIFEST "manifest.json"
#define MANIFEST_MAX GIB
#define DATABASE "deskbox.db"
#define AUTHORITY "cache/authority/egress-ca.pem"
#define BUSY_TIMEOUT_MS 10000

DEFINE_CLEANUP(sqlite3, sqlite3_close)

/* Everything in the data folder is saved unless it is listed here, so a new kind of data cannot be
 * forgotten. A snapshot whose name has a suffix belongs to a live session or a fork under way. */
static bool is_backed_up(const char *path)
{
    static const char *const LEFT_OUT[] = {
        "data/sessions",        "data/deskbox.db*",       "data/replays/index.sqlite*",
        "data/lost+found",      "data/snapshots/[!.]*.*", "cache/recipes/.draft-*",
        "data/volumes/*/*.new",
    };
    for (size_t i = 0; i < ARRAY_SIZE(LEFT_OUT); i++)
        if (fnmatch(LEFT_OUT[i], path, FNM_PATHNAME) == 0)
            return false;
    return text_after(path, "data/") || text_after(path, "cache/authority") ||
           text_after(path, "cache/recipes");
}

static bool is_database(const char *path)
{
    return text_equal(path, "data/" DATABASE);
}

static bool is_not_database(const char *path)
{
    return !is_database(path);
}

static int open_folder(const char *parent, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
    int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_errno(err, "cannot open %s", path);
    return fd;
}

/* Counts what a folder holds, and with `remove` removes it. */
static int count_or_remove(const char *folder, bool remove)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, file_is_content, NULL);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
        struct error ignored;
        if (remove)
            file_remove_tree(path, &ignored);
        free(entries[i]);
    }
    return count;
}

/* Opens a new or empty folder, and takes the lock that a server takes on its data folder. */
static int claim_empty_folder(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = file_make_folder(path, 0700, err) ? open_folder(path, "", err) : -1;
    if (fd < 0)
        return -1;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        error_set(err, ERROR_CONFLICT, "%s is in use by a server or another backup", path);
    else if (count_or_remove(path, false) != 0)
        error_set(err, ERROR_CONFLICT, "%s is not empty; choose a new folder, or move it away",
                  path);
    else if (fchmod(fd, 0700) != 0)
        error_errno(err, "cannot make %s private", path);
    else
        return fd_steal(&fd);
    return -1;
}

/* Copies the database in one read transaction, which a server's writes neither wait for nor
 * disturb. */
static bool save_database(const char *data, const char *backup, struct error *err)
{
    AUTO_FREE char *source_path = xasprintf("%s/" DATABASE, data);
    AUTO_FREE char *copy_path = xasprintf("%s/data/" DATABASE, backup);
    CLEANUP(sqlite3_close_cleanup) sqlite3 *source = NULL;
    CLEANUP(sqlite3_close_cleanup) sqlite3 *copy = NULL;
    int status =
        sqlite3_open_v2(source_path, &source, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW, NULL);
    if (status == SQLITE_OK && (status = sqlite3_open(copy_path, &copy)) == SQLITE_OK) {
        sqlite3_busy_timeout(source, BUSY_TIMEOUT_MS);
        sqlite3_backup *transfer = sqlite3_backup_init(copy, "main", source, "main");
        status = transfer ? sqlite3_backup_step(transfer, -1) : sqlite3_errcode(copy);
        sqlite3_backup_finish(transfer);
    }
    return status == SQLITE_DONE || error_set(err, ERROR_INTERNAL, "cannot copy %s: %s",
                                              source_path, sqlite3_errstr(status));
}

static bool save_files(struct tree *tree, const char *part, const char *folder, const char *backup,
                       struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", backup, part);
    AUTO_CLOSE int from = open_folder(folder, "", err);
    AUTO_CLOSE int to = file_make_folder(path, 0700, err) ? open_folder(path, "", err) : -1;
    tree->wanted = is_backed_up;
    return from >= 0 && to >= 0 && tree_copy(tree, part, from, to, err);
}

static bool read_part(struct tree *tree, const char *backup, const char *part, int to,
                      struct error *err)
{
    AUTO_CLOSE int from = open_folder(backup, part, err);
    /* Some ways of moving a backup drop empty folders. The manifest knows what is missing. */
    return from < 0 ? errno == ENOENT : tree_copy(tree, part, from, to, err);
}

static json_t *summary(const json_t *manifest, const struct tree *tree)
{
    return json_pack("{ss sI sI}", "created_at", json_get_string(manifest, "created_at", ""),
                     "files", (json_int_t)json_object_size(tree->entries), "bytes",
                     (json_int_t)tree->bytes);
}

static json_t *save(const struct backup_job *job, const char *data, int folder, struct error *err)
{
    AUTO_TREE struct tree tree = tree_new(job->on_progress, job->owner);
    /* Copy the files both before and after the database, so that the backup has every file that the
     * database names, even one that was created or removed meanwhile. */
    if (!save_files(&tree, "cache", job->cache, job->backup, err) ||
        !save_files(&tree, "data", data, job->backup, err) ||
        !save_database(data, job->backup, err) ||
        !save_files(&tree, "data", data, job->backup, err))
        return NULL;
    tree.wanted = is_database;
    if (!read_part(&tree, job->backup, "data", -1, err))
        return NULL;

    json_auto_t *manifest =
        json_pack("{si ss so sO}", "version", FORMAT_VERSION, "deskbox", PACKAGE_VERSION,
                  "created_at", json_time(clock_wall_ms()), "files", tree.entries);
    AUTO_FREE char *text = json_dumps(manifest, JSON_INDENT(1));
    AUTO_FREE char *path = xasprintf("%s/" MANIFEST, job->backup);
    if (syncfs(folder) != 0) {
        error_errno(err, "cannot write %s", job->backup);
        return NULL;
    }
    return file_commit(AT_FDCWD, path, 0600, text, strlen(text), err) ? summary(manifest, &tree)
                                                                      : NULL;
}

json_t *backup_create(const struct backup_job *job, struct error *err)
{
    AUTO_FREE char *data = realpath(job->data, NULL);
    AUTO_FREE char *database = xasprintf("%s/" DATABASE, job->data);
    if (!data || access(database, R_OK) != 0) {
        error_errno(err, "cannot read %s; --data-dir names the server's data folder", database);
        return NULL;
    }
    AUTO_CLOSE int folder = claim_empty_folder(job->backup, err);
    if (folder < 0)
        return NULL;
    AUTO_FREE char *backup = realpath(job->backup, NULL);
    const char *within = backup ? text_after(backup, data) : NULL;
    if (within && *within == '/') {
        rmdir(backup);
        error_set(err, ERROR_BAD_REQUEST, "a backup cannot be inside the data folder");
        return NULL;
    }
    json_t *made = save(job, data, folder, err);
    if (!made)
        count_or_remove(job->backup, true);
    return made;
}

static json_t *read_manifest(const char *backup, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" MANIFEST, backup);
    AUTO_BUFFER struct buffer text = {0};
    json_auto_t *manifest = file_read(AT_FDCWD, path, MANIFEST_MAX, &text, err)
                                ? json_parse(buffer_text(&text), text.length, err)
                                : NULL;
    if (!manifest)
        error_set(err, ERROR_INTERNAL, "%s is not a whole backup: %s", backup, err->message);
    else if (json_get_integer(manifest, "version", 0) != FORMAT_VERSION)
        error_set(err, ERROR_UNSUPPORTED, "%s is from a newer Deskbox; upgrade this one", backup);
    else
        return STEAL(manifest);
    return NULL;
}

static bool check_entries(json_t *listed, json_t *found, struct error *err)
{
    const char *path;
    json_t *entry;
    json_object_foreach(listed, path, entry)
        if (!json_equal(entry, json_object_get(found, path)))
            return error_set(err, ERROR_INTERNAL, "the backup is damaged: %s %s", path,
                             json_object_get(found, path) ? "has changed" : "is missing");
    json_object_foreach(found, path, entry)
        if (!json_object_get(listed, path))
            return error_set(err, ERROR_INTERNAL, "the backup has a file that it should not: %s",
                             path);
    return true;
}

json_t *backup_verify(const struct backup_job *job, struct error *err)
{
    json_auto_t *manifest = read_manifest(job->backup, err);
    AUTO_TREE struct tree tree = tree_new(job->on_progress, job->owner);
    return manifest && read_part(&tree, job->backup, "cache", -1, err) &&
                   read_part(&tree, job->backup, "data", -1, err) &&
                   check_entries(json_object_get(manifest, "files"), tree.entries, err)
               ? summary(manifest, &tree)
               : NULL;
}

/* Restores only the files and recipes that the cache lacks, because other servers on this host may
 * rely on the ones that it has. */
static bool restore_cache(struct tree *tree, const struct backup_job *job, struct error *err)
{
    AUTO_CLOSE int cache =
        file_make_folder(job->cache, 0700, err) ? open_folder(job->cache, "", err) : -1;
    if (cache < 0)
        return false;
    if (count_or_remove(job->cache, false) == 0 && fchown(cache, tree->uid, tree->gid) != 0)
        return error_errno(err, "cannot give %s to the user " SERVICE_USER, job->cache);
    tree->keep_existing = true;
    if (!read_part(tree, job->backup, "cache", cache, err))
        return false;
    tree->keep_existing = false;

    AUTO_FREE char *path = xasprintf("%s/" AUTHORITY, job->backup);
    AUTO_BUFFER struct buffer saved = {0}, present = {0};
    struct error ignored;
    if (file_read(AT_FDCWD, path, MIB, &saved, &ignored) &&
        file_read(cache, text_after(AUTHORITY, "cache/"), MIB, &present, &ignored) &&
        !text_equal(buffer_text(&saved), buffer_text(&present)))
        log_warning(
            "%s has another root CA, which is kept. The backup's snapshots trust %s; to use "
            "them, copy it to authority/ there",
            job->cache, path);
    return true;
}

static bool restore(const struct backup_job *job, int data, struct error *err)
{
    AUTO_TREE struct tree tree = tree_new(job->on_progress, job->owner);
    const struct passwd *user = geteuid() == 0 ? getpwnam(SERVICE_USER) : NULL;
    if (user) {
        tree.uid = user->pw_uid;
        tree.gid = user->pw_gid;
    }
    if (!restore_cache(&tree, job, err))
        return false;
    /* The database is restored last, so that a partly restored folder is never taken for a complete
     * one. */
    tree.wanted = is_not_database;
    if (!read_part(&tree, job->backup, "data", data, err))
        return false;
    tree.wanted = is_database;
    return read_part(&tree, job->backup, "data", data, err) &&
           ((fchown(data, tree.uid, tree.gid) == 0 && syncfs(data) == 0) ||
            error_errno(err, "cannot write %s", job->data));
}

json_t *backup_restore(const struct backup_job *job, struct error *err)
{
    AUTO_CLOSE int data = claim_empty_folder(job->data, err);
    json_auto_t *verified = data >= 0 ? backup_verify(job, err) : NULL;
    if (verified && restore(job, data, err))
        return STEAL(verified);
    if (verified)
        count_or_remove(job->data, true);
    return NULL;
}
