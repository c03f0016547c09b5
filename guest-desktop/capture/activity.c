#include "guest-desktop/capture/activity.h"

#include "common/screen_wire.h"
#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* A fork bomb must not make the search endless. */
#define THREADS_MAX 4096

/* The start time's place in /proc/PID/stat, counted from the name. */
#define START_TIME_FIELD 20
#define MAPPINGS_MAX 8192

DEFINE_CLEANUP(DIR, closedir)
DEFINE_CLEANUP(FILE, fclose)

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

static FILE *process_open(uint64_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

/* INT64_MAX for a process that has gone. */
static int64_t process_age_ms(uint64_t pid)
{
    CLEANUP(fclose_cleanup) FILE *file = process_open(pid, "stat");
    char line[512];
    const char *field = file && fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;
    for (int i = 0; field && i < START_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    struct timespec now;
    if (!field || clock_gettime(CLOCK_BOOTTIME, &now) < 0)
        return INT64_MAX;
    return now.tv_sec * 1000 + now.tv_nsec / 1000000 -
           strtoll(field, NULL, 10) * 1000 / sysconf(_SC_CLK_TCK);
}

/* Every X client has this library, whichever toolkit it uses. */
static bool process_graphical(uint64_t pid)
{
    CLEANUP(fclose_cleanup) FILE *file = process_open(pid, "maps");
    char line[512];
    for (int i = 0; file && i < MAPPINGS_MAX && fgets(line, sizeof(line), file); i++)
        if (strstr(line, "/libxcb.so"))
            return true;
    return false;
}

static bool next_process(DIR *processes, uint64_t *pid)
{
    for (const struct dirent *entry; (entry = readdir(processes));)
        if (text_to_unsigned(entry->d_name, INT_MAX, pid) && (pid_t)*pid != getpid())
            return true;
    return false;
}

uint8_t activity_probe(void)
{
    int budget = THREADS_MAX;
    uint64_t pid;
    bool working = false;
    CLEANUP(closedir_cleanup) DIR *processes = opendir("/proc");
    while (processes && !working && next_process(processes, &pid))
        working = process_active(pid, &budget);
    if (!working)
        return 0;

    int64_t youngest_ms = SCREEN_AGE_MAX_MS;
    rewinddir(processes);
    for (budget = THREADS_MAX; budget > 0 && next_process(processes, &pid); budget--) {
        int64_t age_ms = process_age_ms(pid);
        if (age_ms < youngest_ms && process_graphical(pid))
            youngest_ms = MAX(age_ms, 0);
    }
    return (uint8_t)(UINT8_MAX - youngest_ms / SCREEN_AGE_UNIT_MS);
}
