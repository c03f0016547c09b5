#include "server/machine/jail/cgroup.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ROOT "/sys/fs/cgroup"
#define SERVER_LEAF "/server"
/* A leaf's name records its limits, because the kernel forgets them when the controllers are turned
 * off. */
#define MACHINE_PREFIX "machine-"
/* In a machine's folder: a symbolic link to its leaf, for whoever cleans up. */
#define POINTER "cgroup"
#define TEXT_MAX (16 * KIB)

enum {
    PERIOD_US = 100000,
};

char *cgroup_own_subtree(void)
{
    struct error ignored;
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "\n");
    file_read(AT_FDCWD, "/proc/self/cgroup", TEXT_MAX, &text, &ignored);
    const char *line = strstr(buffer_text(&text), "\n0::");
    const char *path = line ? line + strlen("\n0::") : "";
    char *subtree = xasprintf(ROOT "%.*s", (int)strcspn(path, "\n"), path);
    if (text_ends_with(subtree, SERVER_LEAF))
        subtree[strlen(subtree) - strlen(SERVER_LEAF)] = '\0';
    return subtree;
}

/* The first controller that a list of them lacks, or NULL. */
static const char *first_missing(const char *subtree, const char *list)
{
    static const char *const NEEDED[] = {"cpu", "memory", "pids"};

    struct error ignored;
    AUTO_FREE char *path = xasprintf("%s/%s", subtree, list);
    AUTO_BUFFER struct buffer text = {0};
    file_read_text(AT_FDCWD, path, TEXT_MAX, &text, &ignored);
    AUTO_FREE char *padded = xasprintf(" %s ", buffer_text(&text));
    for (size_t i = 0; i < ARRAY_SIZE(NEEDED); i++) {
        AUTO_FREE char *word = xasprintf(" %s ", NEEDED[i]);
        if (!strstr(padded, word))
            return NEEDED[i];
    }
    return NULL;
}

bool cgroup_check(const char *subtree, struct error *err)
{
    /* Write access does not prove delegation: a user can write to the cgroup of their terminal. */
    char mark = 0;
    if (getxattr(subtree, "user.delegate", &mark, 1) != 1 || mark != '1' ||
        access(subtree, W_OK) < 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this process has no cgroup v2 subtree to limit machines with; a server "
                         "in a systemd unit with User= and Delegate=yes has one");
    const char *missing = first_missing(subtree, "cgroup.controllers");
    return !missing || error_set(err, ERROR_UNSUPPORTED,
                                 "%s is delegated without the %s controller", subtree, missing);
}

PRINTF_LIKE(4, 5)
static bool set(struct error *err, const char *cgroup, const char *file, const char *format, ...)
{
    char value[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);

    AUTO_FREE char *path = xasprintf("%s/%s", cgroup, file);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return (fd >= 0 && file_write_all(fd, value, strlen(value))) ||
           error_errno(err, "cannot write %s", path);
}

bool cgroup_join(const char *cgroup, pid_t pid, struct error *err)
{
    return set(err, cgroup, "cgroup.procs", "%d", pid);
}

/* Reads the limits from the leaf's name: machine-MIB-PERCENT-TASKS-RANDOM. */
static bool apply_limits(const char *leaf, struct error *err)
{
    AUTO_FREE char *name = xstrdup(strrchr(leaf, '/'));
    char *rest = strchr(name, '-');
    uint64_t values[3];
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        values[i] = *rest == '-' ? strtoull(rest + 1, &rest, 10) : 0;
    return set(err, leaf, "memory.max", "%" PRIu64, values[0] * MIB) &&
           set(err, leaf, "cpu.max", "%" PRIu64 " %d", values[1] * PERIOD_US / 100, PERIOD_US) &&
           set(err, leaf, "pids.max", "%" PRIu64, values[2]);
}

/* Limits the machines that outlived the last server. Errors are ignored, as one may end
 * meanwhile. */
static void restore_limits(const char *subtree)
{
    struct error ignored;
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(subtree, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *leaf = xasprintf("%s/%s", subtree, entries[i]->d_name);
        if (text_after(entries[i]->d_name, MACHINE_PREFIX))
            apply_limits(leaf, &ignored);
        free(entries[i]);
    }
}

bool cgroup_enable(const char *subtree, struct error *err)
{
    /* A cgroup may have processes or controllers for its children, and not both. */
    AUTO_FREE char *leaf = xasprintf("%s" SERVER_LEAF, subtree);
    if (!file_make_folder(leaf, 0755, err) || !cgroup_join(leaf, getpid(), err) ||
        !set(err, subtree, "cgroup.subtree_control", "+cpu +memory +pids"))
        return false;
    restore_limits(subtree);
    return true;
}

bool cgroup_is_enabled(const char *subtree)
{
    struct error ignored;
    return cgroup_check(subtree, &ignored) && !first_missing(subtree, "cgroup.subtree_control");
}

char *cgroup_create(const char *subtree, const char *machine, const struct cgroup_limits *limits,
                    struct error *err)
{
    AUTO_FREE char *leaf = xasprintf("%s/" MACHINE_PREFIX "%" PRIu64 "-%d-%d-XXXXXX", subtree,
                                     limits->memory_mib, limits->processor_percent, limits->tasks);
    AUTO_FREE char *pointer = xasprintf("%s/" POINTER, machine);
    if (!mkdtemp(leaf) || symlink(leaf, pointer) < 0) {
        error_errno(err, "cannot create a cgroup in %s", subtree);
        return NULL;
    }
    return apply_limits(leaf, err) ? STEAL(leaf) : NULL;
}

void cgroup_remove(const char *machine)
{
    char leaf[PATH_MAX] = "";
    AUTO_FREE char *pointer = xasprintf("%s/" POINTER, machine);
    if (readlink(pointer, leaf, sizeof(leaf) - 1) > 0)
        rmdir(leaf);
    unlink(pointer);
}
