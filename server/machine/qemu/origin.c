#include "server/machine/qemu/origin.h"

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHARED ".shared"
#define PARTIAL "partial"

bool origin_has(const char *origin, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s", origin, file);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

size_t origin_count_layers(const char *origin)
{
    for (size_t count = 0;; count++) {
        AUTO_FREE char *name = xasprintf(ORIGIN_LAYER, count);
        if (!origin_has(origin, name))
            return count;
    }
}

int origin_open(const char *folder, const char *name, int flags, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        error_errno(err, "cannot open %s", path);
    return fd;
}

/* copy_file_range() shares blocks where the file system can, but does not cross to another. */
static bool copy_range(int from, int to, off_t offset, off_t end)
{
    if (lseek(to, offset, SEEK_SET) < 0)
        return false;
    while (offset < end)
        if (copy_file_range(from, &offset, to, NULL, (size_t)(end - offset), 0) <= 0 &&
            sendfile(to, from, &offset, (size_t)(end - offset)) <= 0)
            return false;
    return true;
}

static bool copy_sparsely(int from, int to)
{
    off_t size = lseek(from, 0, SEEK_END);
    if (size < 0 || ftruncate(to, size) < 0)
        return false;
    for (off_t start, end = 0; (start = lseek(from, end, SEEK_DATA)) >= 0;) {
        end = lseek(from, start, SEEK_HOLE);
        if (end < 0 || !copy_range(from, to, start, end))
            return false;
    }
    return errno == ENXIO;
}

bool origin_copy(const char *path, const char *to, const char *name, struct error *err)
{
    AUTO_CLOSE int copy = origin_open(to, name, O_WRONLY | O_CREAT | O_TRUNC, err);
    if (copy < 0)
        return false;
    AUTO_CLOSE int original = open(path, O_RDONLY | O_CLOEXEC);
    return (original >= 0 && copy_sparsely(original, copy)) ||
           error_errno(err, "cannot copy %s to %s", path, to);
}

/* Whoever holds this lock may add to the folder, link to what is in it, or sweep it. */
static int lock_shared(const char *shared)
{
    AUTO_CLOSE int fd = open(shared, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) == 0 ? fd_steal(&fd) : -1;
}

/* The names of the files that a snapshot has from its template. */
static json_t *base_files(const char *origin)
{
    json_t *names = json_pack("[ss]", ORIGIN_BASE_MEMORY, ORIGIN_BASE_DISK);
    for (size_t i = origin_count_layers(origin); i-- > 0;)
        json_array_append_new(names, json_sprintf(ORIGIN_LAYER, i));
    return names;
}

/* The entry of the cache in which a file really is, to be freed, or NULL. */
static char *entry_of(const char *path)
{
    AUTO_FREE char *named = cache_entry_path("");
    AUTO_FREE char *entries = realpath(named, NULL);
    AUTO_FREE char *real = realpath(path, NULL);
    const char *within = entries && real ? text_after(real, entries) : NULL;
    return within && *within++ == '/' ? xstrndup(within, strcspn(within, "/")) : NULL;
}

static bool share(const char *origin, const char *to, const char *name, bool may_borrow,
                  struct error *err)
{
    AUTO_FREE char *source = xasprintf("%s/%s", origin, name);
    AUTO_FREE char *target = xasprintf("%s/%s", to, name);
    if (linkat(AT_FDCWD, source, AT_FDCWD, target, AT_SYMLINK_FOLLOW) == 0)
        return true;
    if (errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "%s is gone", source);
    AUTO_FREE char *entry = may_borrow ? entry_of(source) : NULL;
    if (!entry)
        return origin_copy(source, to, name, err);
    AUTO_FREE char *real = realpath(source, NULL);
    return (real && symlink(real, target) == 0) || error_errno(err, "cannot create %s", target);
}

bool origin_share_base(const char *origin, const char *to, struct error *err)
{
    json_auto_t *names = base_files(origin);
    size_t index;
    const json_t *name;
    json_array_foreach(names, index, name)
        if (!share(origin, to, json_string_value(name), true, err))
            return false;
    return true;
}

bool origin_keep(const char *origin, const char *to, struct cache_holds *holds, struct error *err)
{
    static const char *const OWN[] = {ORIGIN_DEVICES, ORIGIN_PAGES, ORIGIN_DISK, ORIGIN_DISK_KEY,
                                      ORIGIN_MANIFEST};

    if (!file_make_folder(to, 0700, err) || !origin_share_base(origin, to, err))
        return false;
    json_auto_t *names = base_files(to);
    size_t index;
    const json_t *name;
    json_array_foreach(names, index, name) {
        AUTO_FREE char *path = xasprintf("%s/%s", to, json_string_value(name));
        AUTO_FREE char *entry = entry_of(path);
        if (entry && !cache_holds_add(holds, entry, err))
            return false;
    }
    for (size_t i = 0; i < ARRAY_SIZE(OWN); i++)
        if (origin_has(origin, OWN[i]) && !share(origin, to, OWN[i], false, err))
            return false;
    return true;
}

/* A cache entry that is made again has its old name and other contents, so the time tells the
 * copies apart. */
static bool replace_with_copy(const char *origin, const char *name, const char *parent,
                              struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", origin, name);
    AUTO_FREE char *shared = xasprintf("%s/" SHARED, parent);
    if (!file_make_folder(shared, 0700, err))
        return false;
    struct stat status;
    AUTO_CLOSE int folder = lock_shared(shared);
    if (folder < 0 || stat(path, &status) < 0)
        return error_errno(err, "cannot copy %s", path);

    AUTO_FREE char *copy = xasprintf("%jd-%jd.%09ld-%s", (intmax_t)status.st_size,
                                     (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec, name);
    unlinkat(folder, PARTIAL, 0);
    if (!origin_has(shared, copy)) {
        if (!origin_copy(path, shared, PARTIAL, err))
            return false;
        /* Sync before the rename: later snapshots trust any copy with this name, even after a power
         * cut. */
        AUTO_CLOSE int written = openat(folder, PARTIAL, O_RDONLY | O_CLOEXEC);
        if (fsync(written) < 0 || renameat(folder, PARTIAL, folder, copy) < 0)
            return error_errno(err, "cannot copy %s", path);
    }
    return (linkat(folder, copy, folder, PARTIAL, 0) == 0 &&
            renameat(folder, PARTIAL, AT_FDCWD, path) == 0) ||
           error_errno(err, "cannot replace %s", path);
}

bool origin_own(const char *origin, const char *parent, struct error *err)
{
    json_auto_t *names = base_files(origin);
    size_t index;
    const json_t *name;
    json_array_foreach(names, index, name) {
        AUTO_FREE char *path = xasprintf("%s/%s", origin, json_string_value(name));
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) &&
            !replace_with_copy(origin, json_string_value(name), parent, err))
            return false;
    }
    return true;
}

void origin_sweep(const char *parent)
{
    AUTO_FREE char *shared = xasprintf("%s/" SHARED, parent);
    AUTO_CLOSE int folder = lock_shared(shared);
    AUTO_FREE struct dirent **entries = NULL;
    int count = folder < 0 ? 0 : scandir(shared, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        struct stat status;
        if (fstatat(folder, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode) && status.st_nlink == 1)
            unlinkat(folder, entries[i]->d_name, 0);
        free(entries[i]);
    }
}
