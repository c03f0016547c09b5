#include "server/machine/standstill.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    DEADLINE_MS = 20000,
    WAIT_US = 500,
};

struct process {
    pid_t pid, parent;
};

struct standstill {
    pid_t jail;
    struct buffer stopped; /* of `struct process`, like every list here */
};

static size_t count_of(const struct buffer *list)
{
    return list->length / sizeof(struct process);
}

static struct process item_of(const struct buffer *list, size_t index)
{
    struct process process;
    memcpy(&process, list->data + index * sizeof process, sizeof process);
    return process;
}

/* Returns the state's letter, or 'X' for one that is gone. */
static char read_state(DIR *folder, const char *id, pid_t *parent)
{
    char path[NAME_MAX + sizeof "/stat"], text[256] = "";
    snprintf(path, sizeof path, "%s/stat", id);
    AUTO_CLOSE int fd = openat(dirfd(folder), path, O_RDONLY | O_CLOEXEC);
    /* The name before them may hold any character, and no field after it holds a bracket. */
    const char *fields = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    if (!fields || strlen(fields) < sizeof ") S ")
        return 'X';
    *parent = (pid_t)strtol(fields + strlen(") S "), NULL, 10);
    return fields[strlen(") ")];
}

DEFINE_CLEANUP(DIR, closedir)

/* The jail and its descendants, each after its parent. */
static struct buffer list_family(pid_t jail)
{
    AUTO_BUFFER struct buffer all = {0};
    CLEANUP(closedir_cleanup) DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        uint64_t pid;
        pid_t parent = 0;
        if (text_to_unsigned(entry->d_name, INT_MAX, &pid) &&
            read_state(proc, entry->d_name, &parent) != 'X')
            buffer_append(&all, &(struct process){(pid_t)pid, parent}, sizeof(struct process));
    }

    struct buffer family = {0};
    buffer_append(&family, &(struct process){jail, 0}, sizeof(struct process));
    for (size_t i = 0; i < count_of(&family) && i < count_of(&all); i++) {
        pid_t parent = item_of(&family, i).pid;
        for (size_t j = 0; j < count_of(&all); j++) {
            struct process process = item_of(&all, j);
            if (process.parent == parent)
                buffer_append(&family, &process, sizeof process);
        }
    }
    return family;
}

/* Whether every thread is in one of `states`. */
static bool is_wholly(pid_t pid, const char *states)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
    CLEANUP(closedir_cleanup) DIR *threads = opendir(path);
    pid_t parent;
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.' && !strchr(states, read_state(threads, entry->d_name, &parent)))
            return false;
    return true;
}

static bool has_stopped(const struct standstill *standstill, pid_t pid)
{
    for (size_t i = 0; i < count_of(&standstill->stopped); i++)
        if (item_of(&standstill->stopped, i).pid == pid)
            return true;
    return false;
}

/* True if it found nothing to do. A thread in state D (in a vfork(), say) stops as it leaves the
 * kernel, if it has been told to. */
static bool stop_family(struct standstill *standstill, const struct buffer *family,
                        int64_t deadline_ms)
{
    bool still = true;
    for (size_t i = 0; i < count_of(family); i++) {
        struct process process = item_of(family, i);
        bool told = has_stopped(standstill, process.pid);
        if (is_wholly(process.pid, told ? "TtZXD" : "TtZX"))
            continue;
        still = false;
        if (!told)
            buffer_append(&standstill->stopped, &process, sizeof process);
        do
            kill(process.pid, SIGSTOP);
        while (!is_wholly(process.pid, "TtZXD") && clock_monotonic_ms() < deadline_ms &&
               usleep(WAIT_US) == 0);
    }
    return still;
}

struct standstill *standstill_begin(pid_t jail, struct error *err)
{
    struct standstill *standstill = NEW(struct standstill);
    standstill->jail = jail;
    int64_t deadline_ms = clock_monotonic_ms() + DEADLINE_MS;
    /* A process may fork and exit between being listed and being looked at. So the work is done
     * only when the same processes are found at rest twice. */
    AUTO_BUFFER struct buffer at_rest = {0};
    while (clock_monotonic_ms() < deadline_ms) {
        AUTO_BUFFER struct buffer family = list_family(jail);
        bool still = stop_family(standstill, &family, deadline_ms);
        if (still && at_rest.length == family.length &&
            memcmp(at_rest.data, family.data, family.length) == 0)
            return standstill;
        buffer_clear(&at_rest);
        if (still)
            buffer_append(&at_rest, family.data, family.length);
    }
    standstill_end(standstill);
    error_set(err, ERROR_TIMEOUT, "the guest's processes do not stop");
    return NULL;
}

void standstill_end(struct standstill *standstill)
{
    /* One that exited as it was told to stop may have passed its id on to a stranger. */
    AUTO_BUFFER struct buffer family = list_family(standstill->jail);
    for (size_t i = count_of(&family); i-- > 0;)
        if (has_stopped(standstill, item_of(&family, i).pid))
            kill(item_of(&family, i).pid, SIGCONT);
    standstill_free(standstill);
}

void standstill_free(struct standstill *standstill)
{
    if (standstill)
        buffer_free(&standstill->stopped);
    free(standstill);
}
