#include "server/worker/confine.h"

#include "common/file.h"
#include "common/log.h"
#include "common/slice.h"
#include "server/protocol/worker_files.h"
#include "server/worker/resolver.h"
#include "server/worker/syscalls.h"

#include <errno.h>
#include <libgen.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the loader, TLS and libmagic read. */
static const char *const READABLE[] = {
    "/dev/null",
    "/dev/urandom",
    "/etc/ld.so.cache",
    "/etc/magic",
    "/etc/ssl/certs/ca-certificates.crt",
    "/lib",
    "/usr/lib",
    "/usr/share/file",
    "/usr/share/misc",
};

static bool enter_namespaces(struct error *err)
{
    AUTO_FREE char *uid_map = xasprintf("%u %u 1", getuid(), getuid());
    AUTO_FREE char *gid_map = xasprintf("%u %u 1", getgid(), getgid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS) != 0)
        return error_errno(err, "making namespaces");
    return file_write_setting("/proc/self/setgroups", "deny", err) &&
           file_write_setting("/proc/self/uid_map", uid_map, err) &&
           file_write_setting("/proc/self/gid_map", gid_map, err);
}

/* Shows the host's `path`, if it has one, at the same place under the working directory. */
static bool show_read_only(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return true;
    const char *target = path + 1;
    AUTO_FREE char *copy = xstrdup(target);
    if (!file_make_folder(S_ISDIR(status.st_mode) ? copy : dirname(copy), 0755, err))
        return false;
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    return ((S_ISDIR(status.st_mode) || mknod(target, S_IFREG | 0444, 0) == 0 || errno == EEXIST) &&
            mount(path, target, NULL, MS_BIND | MS_REC, NULL) == 0 &&
            mount_setattr(AT_FDCWD, target, AT_RECURSIVE, &read_only, sizeof(read_only)) == 0) ||
           error_errno(err, "showing %s", path);
}

static bool change_root(const char *work, const char *etc, struct error *err)
{
    if (unshare(CLONE_NEWNS) != 0)
        return error_errno(err, "making a mount namespace");
    /* The new root is mounted over the work folder, which the descriptor still reaches. */
    AUTO_CLOSE int covered = open(work, O_PATH | O_CLOEXEC);
    AUTO_FREE char *source = xasprintf("/proc/self/fd/%d", covered);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", work, "tmpfs", MS_NOSUID | MS_NODEV, "size=64k") != 0 || chdir(work) != 0 ||
        mkdir("." CONFINED_FOLDER, 0700) != 0 ||
        mount(source, "." CONFINED_FOLDER, NULL, MS_BIND, NULL) != 0 || mkdir("etc", 0755) != 0 ||
        mount(etc, "etc", NULL, MS_BIND, NULL) != 0)
        return error_errno(err, "making a root");
    for (size_t i = 0; i < ARRAY_SIZE(READABLE); i++)
        if (!show_read_only(READABLE[i], err))
            return false;
#ifdef __SANITIZE_ADDRESS__
    /* A sanitizer needs /proc to name functions in its reports. This one shows only the worker. */
    if (mkdir("proc", 0555) != 0 ||
        mount("proc", "proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) != 0)
        return error_errno(err, "mounting /proc");
#endif
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    return (syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
            chdir("/") == 0 &&
            mount_setattr(AT_FDCWD, "/etc", 0, &read_only, sizeof(read_only)) == 0 &&
            mount_setattr(AT_FDCWD, "/", 0, &read_only, sizeof(read_only)) == 0) ||
           error_errno(err, "entering the root");
}

static bool drop_privileges(struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    /* A core file would hold the session's secrets. */
    return (setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 &&
            syscall(SYS_capset, &header, none) == 0) ||
           error_errno(err, "dropping capabilities");
}

static __attribute__((noreturn)) void give_up(const struct error *err)
{
    log_error("confining the worker: %s", err->message);
    _exit(EXIT_FAILURE);
}

void confine_run(const char *work, int (*body)(void *argument), void *argument)
{
    struct error err;
    AUTO_FREE char *etc = xasprintf("%s-etc", work);
    prctl(PR_SET_NAME, "deskbox-resolv");
    if (!resolver_copy(etc, &err) || !enter_namespaces(&err))
        give_up(&err);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Only a child can enter a new pid namespace, so this process stays outside and waits. */
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, WORKER_PROGRAM);
        slice_shorten();
        if (!change_root(work, etc, &err) || !drop_privileges(&err) || !syscalls_restrict(&err))
            give_up(&err);
        _exit(body(argument));
    }
    closefrom(STDERR_FILENO + 1);
    resolver_follow(etc, child);
    int status;
    _exit(child > 0 && waitpid(child, &status, 0) == child && status == 0 ? EXIT_SUCCESS
                                                                          : EXIT_FAILURE);
}

void confine_forget_environment(void)
{
    for (char **entry = environ; entry && *entry; entry++)
        explicit_bzero(*entry, strlen(*entry));
    clearenv();
}
