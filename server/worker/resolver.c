#include "server/worker/resolver.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHECK_MS 1000
#define FILE_MAX (64 * MIB)

static const char *const NAMES[] = {"gai.conf", "host.conf", "hosts", "nsswitch.conf",
                                    "resolv.conf"};

/* A copy's mtime is set to its original's ctime, so comparing the two shows whether it is stale. */
static bool copy_file(int folder, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/etc/%s", name);
    struct stat original, copy;
    if (stat(path, &original) != 0) {
        unlinkat(folder, name, 0);
        return true;
    }
    if (fstatat(folder, name, &copy, 0) == 0 && copy.st_size == original.st_size &&
        memcmp(&copy.st_mtim, &original.st_ctim, sizeof(copy.st_mtim)) == 0)
        return true;

    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, path, FILE_MAX, &text, err))
        return false;
    AUTO_CLOSE int fd = openat(folder, "new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return (fd >= 0 && file_write_all(fd, text.data, text.length) &&
            futimens(fd, (struct timespec[]){original.st_ctim, original.st_ctim}) == 0 &&
            renameat(folder, "new", folder, name) == 0) ||
           error_errno(err, "copying %s", path);
}

static bool copy_files(const char *folder, struct error *err)
{
    AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool copied = true;
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++)
        copied &= copy_file(fd, NAMES[i], err);
    return copied;
}

bool resolver_copy(const char *folder, struct error *err)
{
    return file_make_folder(folder, 0700, err) && copy_files(folder, err);
}

void resolver_follow(const char *folder, pid_t worker)
{
    AUTO_CLOSE int pidfd = pidfd_open(worker, 0);
    struct pollfd ended = {pidfd, POLLIN};
    for (bool was_current = true; pidfd >= 0 && poll(&ended, 1, CHECK_MS) == 0;) {
        struct error err;
        bool current = copy_files(folder, &err);
        if (was_current && !current)
            log_warning("a session's name lookups use old settings: %s", err.message);
        was_current = current;
    }
}
