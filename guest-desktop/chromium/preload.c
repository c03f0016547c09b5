/* A library that is loaded into Chromium ahead of the others. It lets Chromium work among the files
 * of `user` while it stays another user, and holds back its cookies as cookies.h describes. */
#include "guest-desktop/agent/account.h"
#include "guest-desktop/agent/cookies.h"
#include "guest-desktop/chromium/private.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define REPLACES(name) __asm__(name) __attribute__((visibility("default")))

const char *preload_home(void) REPLACES("g_get_home_dir");
int preload_open(const char *path, int flags, ...) REPLACES("open64");
DIR *preload_opendir(const char *path) REPLACES("opendir");

/* Chromium's main process reads files for the others, whose sandboxes forbid the checks below. */
static bool is_main_process;

__attribute__((constructor)) static void on_load(int argc, char **argv)
{
    is_main_process = argc < 2 || strncmp(argv[1], "--type=", strlen("--type=")) != 0;
}

/* This is the file dialog's Home and its "~". HOME itself must stay, or Chromium would load the
 * PKCS #11 modules that ~/.pki names, and `user` could run code that reads the profile. */
const char *preload_home(void)
{
    return USER_HOME;
}

/* A file with no links was reached through /proc, and may be memory that is shared with a page. */
static bool is_private(int fd)
{
    char link[32], path[PATH_MAX] = "";
    struct stat status;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) < 0 || private_contains(path) ||
           fstat(fd, &status) < 0 || status.st_nlink == 0;
}

static void await_cookies(void)
{
    int lock = openat(AT_FDCWD, COOKIES_LOCK, O_RDONLY | O_CLOEXEC);
    if (lock < 0)
        return;
    TEMP_FAILURE_RETRY(flock(lock, LOCK_SH));
    close(lock);
}

/* A policy blocks the addresses of the private folders, and knows nothing of symbolic links. So
 * those folders open only by their own names. It is the open file that is checked, because a link
 * can change at any time. */
int preload_open(const char *path, int flags, ...)
{
    if (strcmp(path, COOKIES_FILE) == 0)
        await_cookies();
    va_list arguments;
    va_start(arguments, flags);
    bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    int fd = openat(AT_FDCWD, path, flags, creates ? va_arg(arguments, mode_t) : 0);
    va_end(arguments);

    if (fd < 0 || !is_main_process || (flags & O_ACCMODE) != O_RDONLY || path[0] != '/' ||
        private_contains(path) || !is_private(fd))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}

/* Chromium lists its profile itself. GIO does so only to complete a path in the file dialog. */
static bool is_in_gio(const void *code)
{
    Dl_info library;
    return dladdr(code, &library) && strstr(library.dli_fname, "/libgio-");
}

DIR *preload_opendir(const char *path)
{
    if (private_in_home(path) && is_in_gio(__builtin_return_address(0))) {
        errno = EACCES;
        return NULL;
    }
    int fd = preload_open(path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (fd >= 0 && !folder)
        close(fd);
    return folder;
}
