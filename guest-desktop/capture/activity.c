#include "guest-desktop/capture/activity.h"

#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* A fork bomb must not make the search endless. */
#define THREADS_MAX 4096

DEFINE_CLEANUP(DIR, closedir)

static bool thread_active(DIR *threads, const char *name)
{
    char path[NAME_MAX + sizeof("/stat")];
    snprintf(path, sizeof(path), "%s/stat", name);
    AUTO_CLOSE int fd = openat(dirfd(threads), path, O_RDONLY | O_CLOEXEC);
    /* "ID (NAME) STATE ...", where the name may hold anything and numbers follow the state. */
    char line[128] = "";
    if (fd < 0 || read(fd, line, sizeof(line) - 1) <= 0)
        return false;
    const char *end = strrchr(line, ')');
    return end && (text_after(end, ") R") || text_after(end, ") D"));
}

static bool process_active(uint64_t pid, int *budget)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task", (int)pid);
    CLEANUP(closedir_cleanup) DIR *threads = opendir(path);
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.' && (--*budget < 0 || thread_active(threads, entry->d_name)))
            return true;
    return false;
}

bool activity_found(void)
{
    int budget = THREADS_MAX;
    CLEANUP(closedir_cleanup) DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        uint64_t pid;
        if (text_to_unsigned(entry->d_name, INT_MAX, &pid) && (pid_t)pid != getpid() &&
            process_active(pid, &budget))
            return true;
    }
    return false;
}
