#include "server/machine/container/watchdog.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

#include <fts.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* About the fastest that a guest fills memory or the page cache. */
#define GROWTH_PER_MS (2 * MIB)
#define PAUSE_MIN_MS 50
#define PAUSE_MAX_MS 5000
/* Each check is followed by a pause of at least this many times its duration. */
#define PAUSE_FACTOR 10
#define HEAVY_WRITE MIB
#define BLOCK_SIZE 512
#define ENTRY_SIZE 4096 /* the least that a file counts as, so that empty ones are limited too */
#define DELETED_SIZE_MIN ((int64_t)(64 * MIB)) /* smaller ones are mostly shared memory */
#define RUNC_PID 1

DEFINE_CLEANUP(DIR, closedir)

struct watchdog {
    const struct watchdog_limits *limits;
    json_t *written; /* bytes, by process id */
    bool disk_is_full;
};

/* The guest's processes, by id. The first is its agent, on which the session depends. */
static json_t *list_processes(void)
{
    json_t *ids = json_array();
    CLEANUP(closedir_cleanup) DIR *proc = opendir("/proc");
    uint64_t id;
    for (const struct dirent *entry; proc && (entry = readdir(proc));)
        if (text_to_unsigned(entry->d_name, INT32_MAX, &id) && id != RUNC_PID &&
            (pid_t)id != getpid())
            json_array_append_new(ids, json_string(entry->d_name));
    return ids;
}

static pid_t pid_of(const char *id)
{
    return (pid_t)strtol(id, NULL, 10);
}

static struct buffer read_proc(const char *id, const char *file)
{
    AUTO_FREE char *path = xasprintf("/proc/%s/%s", id, file);
    struct buffer text = {0};
    file_read(AT_FDCWD, path, 64 * KIB, &text, &(struct error){0});
    return text;
}

/* `name` starts with a line break, so that a process cannot fake a field through its own name. */
static uint64_t field_of(struct buffer *text, const char *name)
{
    const char *line = strstr(buffer_text(text), name);
    return line ? strtoull(line + strlen(name), NULL, 10) : 0;
}

/* Memory */

struct memory_use {
    uint64_t total;
    const char *largest; /* not the agent */
};

/* Unless `exact`, a shared page counts once for each process that uses it, which is quicker. */
static struct memory_use measure_memory(const json_t *ids, bool exact)
{
    struct memory_use use = {0};
    uint64_t most = 0, shared = 0;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        AUTO_BUFFER struct buffer text = read_proc(id, exact ? "smaps_rollup" : "status");
        uint64_t own = KIB * (field_of(&text, exact ? "\nPss_Anon:" : "\nRssAnon:") +
                              field_of(&text, exact ? "\nSwapPss:" : "\nVmSwap:"));
        uint64_t mapped = KIB * field_of(&text, exact ? "\nPss_Shmem:" : "\nRssShmem:");
        use.total += own;
        shared += mapped;
        if (i > 0 && own + mapped > most) {
            most = own + mapped;
            use.largest = id;
        }
    }
    /* What is in /dev/shm may be mapped too, or not at all. */
    const char *agent = json_string_value(json_array_get(ids, 0));
    AUTO_FREE char *path = xasprintf("/proc/%s/root/dev/shm", agent ? agent : "none");
    struct statvfs shm;
    if (statvfs(path, &shm) == 0)
        shared = MAX(shared, (shm.f_blocks - shm.f_bfree) * shm.f_frsize);
    use.total += shared;
    return use;
}

/* Ends the largest process of a guest that has too much, as its own kernel would. Returns the room
 * that is left. */
static uint64_t check_memory(struct watchdog *watchdog)
{
    uint64_t limit = watchdog->limits->memory_bytes;
    json_auto_t *ids = list_processes();
    struct memory_use use = measure_memory(ids, false);
    if (use.total > limit)
        use = measure_memory(ids, true);
    if (use.total > limit && use.largest) {
        fprintf(stderr, "out of memory: ending the largest process\n");
        kill(pid_of(use.largest), SIGKILL);
    }
    return limit - MIN(use.total, limit);
}

/* Disk */

static uint64_t size_of(const struct stat *file)
{
    uint64_t links = S_ISDIR(file->st_mode) ? 1 : MAX(file->st_nlink, 1);
    return MAX((uint64_t)file->st_blocks * BLOCK_SIZE / links, ENTRY_SIZE);
}

static uint64_t measure_folder(const char *folder)
{
    uint64_t total = 0;
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP && entry->fts_info != FTS_NS && entry->fts_info != FTS_ERR)
            total += size_of(entry->fts_statp);
    if (walk)
        fts_close(walk);
    return total;
}

/* Files that are deleted and still open, each once. */
static uint64_t measure_deleted(const char *id, json_t *seen)
{
    uint64_t total = 0;
    AUTO_FREE char *path = xasprintf("/proc/%s/fd", id);
    CLEANUP(closedir_cleanup) DIR *files = opendir(path);
    for (const struct dirent *entry; files && (entry = readdir(files));) {
        struct stat file;
        if (fstatat(dirfd(files), entry->d_name, &file, 0) < 0 || !S_ISREG(file.st_mode) ||
            file.st_nlink > 0 || file.st_blocks * BLOCK_SIZE < DELETED_SIZE_MIN)
            continue;
        AUTO_FREE char *key = xasprintf("%ju %ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
        total += json_object_get(seen, key) ? 0 : size_of(&file);
        json_object_set_new(seen, key, json_true());
    }
    return total;
}

static void allow_writes(const char *id, bool allowed)
{
    struct rlimit limit;
    if (prlimit(pid_of(id), RLIMIT_FSIZE, NULL, &limit) < 0 || (allowed && limit.rlim_cur > 0))
        return;
    limit.rlim_cur = allowed ? limit.rlim_max : 0;
    prlimit(pid_of(id), RLIMIT_FSIZE, &limit, NULL);
}

/* While the disk is full, the processes that go on filling it lose the right to write to files. The
 * others keep it, so that the desktop lives and can make room. Returns the room that is left. */
static uint64_t check_disk(struct watchdog *watchdog)
{
    uint64_t limit = watchdog->limits->disk_bytes, used = measure_folder(watchdog->limits->disk);
    json_auto_t *ids = list_processes(), *seen = json_object(), *before = watchdog->written;
    for (size_t i = 0; i < json_array_size(ids); i++)
        used += measure_deleted(json_string_value(json_array_get(ids, i)), seen);
    AUTO_CLOSE int report = open(watchdog->limits->report, O_WRONLY | O_CLOEXEC);
    file_write_all(report, &used, sizeof(used));
    if (used / 2 > limit) {
        fprintf(stderr, "the guest has written twice what its disk holds\n");
        kill(-1, SIGKILL);
    }

    bool is_full = used > limit;
    watchdog->written = json_object();
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        AUTO_BUFFER struct buffer text = read_proc(id, "io");
        int64_t written = (int64_t)field_of(&text, "\nwrite_bytes:");
        json_object_set_new(watchdog->written, id, json_integer(written));
        if (is_full && written - json_get_integer(before, id, 0) >= (int64_t)HEAVY_WRITE)
            allow_writes(id, false);
        else if (!is_full && watchdog->disk_is_full)
            allow_writes(id, true);
    }
    watchdog->disk_is_full = is_full;
    return limit - MIN(used, limit);
}

/* Runs the check if it is due, and returns when it is due next. */
static int64_t run_if_due(struct watchdog *watchdog, uint64_t (*check)(struct watchdog *watchdog),
                          int64_t due_ms)
{
    int64_t began_ms = clock_monotonic_ms();
    if (began_ms < due_ms)
        return due_ms;
    int64_t pause_ms = (int64_t)MIN(check(watchdog) / GROWTH_PER_MS, PAUSE_MAX_MS);
    int64_t now_ms = clock_monotonic_ms();
    int64_t least_ms = MIN(MAX(PAUSE_FACTOR * (now_ms - began_ms), PAUSE_MIN_MS), PAUSE_MAX_MS);
    return now_ms + MAX(pause_ms, least_ms);
}

void watchdog_run(const struct watchdog_limits *limits)
{
    struct watchdog watchdog = {limits};
    int64_t memory_due_ms = limits->memory_bytes ? 0 : INT64_MAX;
    int64_t disk_due_ms = limits->disk_bytes ? 0 : INT64_MAX;
    for (;;) {
        memory_due_ms = run_if_due(&watchdog, check_memory, memory_due_ms);
        disk_due_ms = run_if_due(&watchdog, check_disk, disk_due_ms);
        int64_t pause_ms =
            MIN(MIN(memory_due_ms, disk_due_ms) - clock_monotonic_ms(), PAUSE_MAX_MS);
        usleep((useconds_t)MAX(pause_ms, 0) * 1000);
    }
}
