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

/* The paths that the service user must be able to reach. All are opened before a mount hides
 * any. */
struct paths {
    uid_t uid;
    gid_t gid;
    size_t count;
    struct wanted {
        char *name; /* as the caller knows it, which may lead through links */
        char *path;
        int fd;
    } wanted[PATHS_MAX];
};

static void paths_free(struct paths *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        free(paths->wanted[i].name);
        free(paths->wanted[i].path);
        fd_close(&paths->wanted[i].fd);
    }
}

/* A missing path is skipped: the code that uses it reports the error. */
static void paths_add(struct paths *paths, const char *name)
{
    AUTO_FREE char *path = realpath(name, NULL);
    int fd = path && paths->count < PATHS_MAX ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (fd >= 0)
        paths->wanted[paths->count++] = (struct wanted){xstrdup(name), STEAL(path), fd};
}

static bool user_may(const struct paths *paths, const char *path, int access)
{
    setfsgid(paths->gid);
    setfsuid(paths->uid);
    bool allowed = faccessat(AT_FDCWD, path, access, AT_EACCESS) == 0;
    setfsuid(0);
    setfsgid(0);
    return allowed;
}

/* Mounts an empty tmpfs over the first parent of `path` that the user may not enter. This hides
 * only what the user could not reach anyway. */
static bool clear_way(const struct paths *paths, const char *path, struct error *err)
{
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(parent, 0755) == 0 || user_may(paths, parent, X_OK))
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

/* Mounts an unlinked copy, which the user owns, over a file that only root may read. */
static bool mount_copy(const struct paths *paths, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = {0};
    char copy[] = "/dev/shm/deskbox-XXXXXX";
    if (!file_read(AT_FDCWD, path, PRIVATE_FILE_MAX, &contents, err))
        return false;
    AUTO_CLOSE int fd = mkostemp(copy, O_CLOEXEC);
    bool lent = fd >= 0 && file_write_all(fd, contents.data, contents.length) &&
                        fchown(fd, paths->uid, paths->gid) == 0
                    ? bind_over(copy, path, err)
                    : error_errno(err, "cannot copy %s", path);
    unlink(copy);
    return lent;
}

static bool make_reachable(const struct paths *paths, const struct wanted *wanted,
                           struct error *err)
{
    struct stat status;
    if (!clear_way(paths, wanted->path, err))
        return false;
    if (fstat(wanted->fd, &status) < 0)
        return error_errno(err, "cannot examine %s", wanted->path);

    /* This succeeds only if a tmpfs hides the path, and then creates a mount point for the real
     * one. */
    if ((S_ISDIR(status.st_mode) ? mkdir(wanted->path, 0755) : mknod(wanted->path, S_IFREG, 0)) ==
        0) {
        AUTO_FREE char *source = xasprintf("/proc/self/fd/%d", wanted->fd);
        if (!bind_over(source, wanted->path, err))
            return false;
    }
    if (wanted->name[0] == '/' && !user_may(paths, wanted->name, F_OK) &&
        clear_way(paths, wanted->name, err) && symlink(wanted->path, wanted->name) < 0)
        return error_errno(err, "cannot make %s reachable", wanted->name);

    if (user_may(paths, wanted->path, R_OK))
        return true;
    if (S_ISREG(status.st_mode))
        return mount_copy(paths, wanted->path, err);
    return error_set(err, ERROR_FORBIDDEN,
                     "the user " SERVICE_USER " may not read %s; mend that with chmod -R a+rX",
                     wanted->path);
}

/* Parents sort first, or a folder created on the way to a child would be taken for the real
 * parent. */
static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct wanted *)a)->path, ((const struct wanted *)b)->path);
}

static bool paths_make_reachable(struct paths *paths, struct error *err)
{
    qsort(paths->wanted, paths->count, sizeof(paths->wanted[0]), by_path);
    mode_t mask = umask(022);
    bool open = true;
    for (size_t i = 0; open && i < paths->count; i++)
        open = make_reachable(paths, &paths->wanted[i], err);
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

/* Changes the owner without following links inside. A folder comes after its contents, so that the
 * service user cannot rearrange what has yet to be walked. */
static bool chown_tree(const struct paths *paths, const char *path)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, NULL);
    bool given = walk != NULL;
    for (const FTSENT *entry; given && (entry = fts_read(walk));)
        given = entry->fts_info == FTS_D ||
                fchownat(AT_FDCWD, entry->fts_path, paths->uid, paths->gid,
                         entry->fts_level == FTS_ROOTLEVEL ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
    if (walk)
        fts_close(walk);
    return given;
}

/* Changes the owner only of an empty folder, or of a data folder that root has restored: a slip
 * such as `--data-dir /etc` must not give a system folder away. */
static bool chown_folder(struct paths *paths, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_errno(err, "cannot examine %s", path);

    if (status.st_uid != paths->uid) {
        AUTO_FREE char *mark = xasprintf("%s/" DATA_FOLDER_MARK, path);
        bool restored = status.st_uid == 0 && access(mark, F_OK) == 0;
        if (!restored && !is_empty(path))
            return error_set(err, ERROR_BAD_REQUEST,
                             "%s is not empty and does not belong to the user " SERVICE_USER
                             "; choose a new folder, or give it to that user",
                             path);
        if (!chown_tree(paths, path))
            return error_errno(err, "cannot give %s to the user " SERVICE_USER, path);
    }
    paths_add(paths, path);
    return true;
}

static void add_own_files(struct paths *paths)
{
    static const char *const FOLDERS[] = {"common", "guest-desktop", "web"};

    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    if (program)
        paths_add(paths, program);
    for (size_t i = 0; i < ARRAY_SIZE(FOLDERS); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", layers_source_folder(), FOLDERS[i]);
        paths_add(paths, path);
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
    CLEANUP(paths_free)
    struct paths paths = {.uid = user->pw_uid, .gid = user->pw_gid};

    if (initgroups(SERVICE_USER, paths.gid) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(err, "cannot prepare to become the user " SERVICE_USER);
    if (!chown_folder(&paths, cache, err) ||
        (data_folder && !chown_folder(&paths, data_folder, err)))
        return false;
    add_own_files(&paths);
    for (; readable && *readable; readable++)
        paths_add(&paths, *readable);
    if (!paths_make_reachable(&paths, err))
        return false;

    /* A change of user makes /proc/self root's, and jails are set up through it. */
    if (setgid(paths.gid) < 0 || setuid(paths.uid) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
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
