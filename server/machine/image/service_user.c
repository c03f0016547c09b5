#include "server/machine/image/service_user.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/machine/image/cache.h"
#include "server/machine/image/layers.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE_FILE_MAX (16 * MIB)
#define DATA_FOLDER_MARK "deskbox.db"

enum {
    PATHS_MAX = 32,
};

/* The paths that the service user is to reach. Each is opened before any of them is covered. */
struct connection {
    uid_t uid;
    gid_t gid;
    size_t count;
    struct wanted {
        char *name; /* as the caller knows it, which may lead through links */
        char *path;
        int fd;
    } wanted[PATHS_MAX];
};

static void connection_free(struct connection *connection)
{
    for (size_t i = 0; i < connection->count; i++) {
        free(connection->wanted[i].name);
        free(connection->wanted[i].path);
        fd_close(&connection->wanted[i].fd);
    }
}

/* What does not exist is left for its user to report. */
static void connection_add(struct connection *connection, const char *name)
{
    AUTO_FREE char *path = realpath(name, NULL);
    int fd = path && connection->count < PATHS_MAX ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (fd >= 0)
        connection->wanted[connection->count++] = (struct wanted){xstrdup(name), STEAL(path), fd};
}

static bool user_may(const struct connection *connection, const char *path, int access)
{
    setfsgid(connection->gid);
    setfsuid(connection->uid);
    bool allowed = faccessat(AT_FDCWD, path, access, AT_EACCESS) == 0;
    setfsuid(0);
    setfsgid(0);
    return allowed;
}

/* Covers the first folder on the way to `path` that the user may not enter with an empty one. What
 * that hides was out of the user's reach already. */
static bool clear_way(const struct connection *connection, const char *path, struct error *err)
{
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(parent, 0755) == 0 || user_may(connection, parent, X_OK))
            continue;
        if (mount("tmpfs", parent, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
            return error_errno(err, "cannot open a way through %s", parent);
    }
    return true;
}

static bool bind_over(const char *source, const char *path, struct error *err)
{
    if (mount(source, path, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "cannot make %s reachable", path);
    return true;
}

/* Covers a file that only root may read with the user's own copy, which has no other name. */
static bool lend_file(const struct connection *connection, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = {0};
    char copy[] = "/dev/shm/deskbox-XXXXXX";
    if (!file_read(AT_FDCWD, path, PRIVATE_FILE_MAX, &contents, err))
        return false;
    AUTO_CLOSE int fd = mkostemp(copy, O_CLOEXEC);
    bool lent = fd >= 0 && file_write_all(fd, contents.data, contents.length) &&
                        fchown(fd, connection->uid, connection->gid) == 0
                    ? bind_over(copy, path, err)
                    : error_errno(err, "cannot copy %s", path);
    unlink(copy);
    return lent;
}

static bool make_reachable(const struct connection *connection, const struct wanted *wanted,
                           struct error *err)
{
    struct stat status;
    if (!clear_way(connection, wanted->path, err))
        return false;
    if (fstat(wanted->fd, &status) < 0)
        return error_errno(err, "cannot examine %s", wanted->path);

    /* Only a path that has been covered can be created: it is then an empty stand-in. */
    if ((S_ISDIR(status.st_mode) ? mkdir(wanted->path, 0755) : mknod(wanted->path, S_IFREG, 0)) ==
        0) {
        AUTO_FREE char *source = xasprintf("/proc/self/fd/%d", wanted->fd);
        if (!bind_over(source, wanted->path, err))
            return false;
    }
    if (wanted->name[0] == '/' && !user_may(connection, wanted->name, F_OK) &&
        clear_way(connection, wanted->name, err) && symlink(wanted->path, wanted->name) < 0)
        return error_errno(err, "cannot make %s reachable", wanted->name);

    if (user_may(connection, wanted->path, R_OK))
        return true;
    if (S_ISREG(status.st_mode))
        return lend_file(connection, wanted->path, err);
    return error_set(err, ERROR_FORBIDDEN,
                     "the user " SERVICE_USER " may not read %s; mend that with chmod -R a+rX",
                     wanted->path);
}

/* Parents go first, or a stand-in made on the way to a child would pass for the parent itself. */
static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct wanted *)a)->path, ((const struct wanted *)b)->path);
}

static bool open_connection(struct connection *connection, struct error *err)
{
    qsort(connection->wanted, connection->count, sizeof(connection->wanted[0]), by_path);
    mode_t mask = umask(022);
    bool open = true;
    for (size_t i = 0; open && i < connection->count; i++)
        open = make_reachable(connection, &connection->wanted[i], err);
    umask(mask);
    return open;
}

static bool is_empty(const char *path)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, file_is_content, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    return count == 0;
}

/* Follows no link inside. A folder changes hands after its contents, so that the service user
 * cannot rearrange what has yet to be walked. */
static bool give_tree(const struct connection *connection, const char *path)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, NULL);
    bool given = walk != NULL;
    for (const FTSENT *entry; given && (entry = fts_read(walk));)
        given = entry->fts_info == FTS_D ||
                fchownat(AT_FDCWD, entry->fts_path, connection->uid, connection->gid,
                         entry->fts_level == FTS_ROOTLEVEL ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
    if (walk)
        fts_close(walk);
    return given;
}

/* Only a new folder, or a data folder that root has restored: a slip such as `--data-dir /etc` must
 * not give a system folder away. */
static bool give_folder(struct connection *connection, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_errno(err, "cannot examine %s", path);

    if (status.st_uid != connection->uid) {
        AUTO_FREE char *mark = xasprintf("%s/" DATA_FOLDER_MARK, path);
        bool restored = status.st_uid == 0 && access(mark, F_OK) == 0;
        if (!restored && !is_empty(path))
            return error_set(err, ERROR_BAD_REQUEST,
                             "%s is not empty and does not belong to the user " SERVICE_USER
                             "; choose a new folder, or give it to that user",
                             path);
        if (!give_tree(connection, path))
            return error_errno(err, "cannot give %s to the user " SERVICE_USER, path);
    }
    connection_add(connection, path);
    return true;
}

static void add_own_files(struct connection *connection)
{
    static const char *const FOLDERS[] = {"common", "guest-desktop", "web"};

    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    if (program)
        connection_add(connection, program);
    for (size_t i = 0; i < ARRAY_SIZE(FOLDERS); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", layers_source_folder(), FOLDERS[i]);
        connection_add(connection, path);
    }
}

static bool leave_root(const char *data_folder, const char *cache, const char *const *readable,
                       struct error *err)
{
    const struct passwd *user = getpwnam(SERVICE_USER);
    if (!user)
        return error_set(err, ERROR_UNSUPPORTED,
                         "Deskbox does not work as root, and the user " SERVICE_USER
                         " does not exist; scripts/setup creates it");
    CLEANUP(connection_free)
    struct connection connection = {.uid = user->pw_uid, .gid = user->pw_gid};

    if (initgroups(SERVICE_USER, connection.gid) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(err, "cannot prepare to become the user " SERVICE_USER);
    if (!give_folder(&connection, cache, err) ||
        (data_folder && !give_folder(&connection, data_folder, err)))
        return false;
    add_own_files(&connection);
    for (; readable && *readable; readable++)
        connection_add(&connection, *readable);
    if (!open_connection(&connection, err))
        return false;

    /* A change of user makes /proc/self root's, and jails are set up through it. */
    if (setgid(connection.gid) < 0 || setuid(connection.uid) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        return error_errno(err, "cannot become the user " SERVICE_USER);
    return true;
}

bool service_user_enter(const char *data_folder, const char *const *readable, struct error *err)
{
    AUTO_FREE char *chosen = cache_folder();
    if (!file_make_folder(chosen, 0700, err) ||
        (data_folder && !file_make_folder(data_folder, 0700, err)))
        return false;
    AUTO_FREE char *cache = realpath(chosen, NULL);
    if (!cache || setenv("DESKBOX_CACHE_DIR", cache, 1) < 0)
        return error_errno(err, "cannot use %s", chosen);

    if (geteuid() == 0 && !leave_root(data_folder, cache, readable, err))
        return false;
    if (chdir("/") < 0)
        return error_errno(err, "cannot leave the working directory");
    return cache_create(err);
}
