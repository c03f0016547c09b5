#include "guest-desktop/agent/usage.h"

#include "common/file.h"
#include "common/limits.h"
#include "guest-desktop/agent/process_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A container's watchdog keeps a 64-bit count of bytes here, if the disk is a folder of the host. */
#define DISK_REPORT "/dev/deskbox-disk"

struct usage {
    uint64_t ticks, memory, cache;
};

/* Empty if it cannot be read. */
static struct buffer read_whole(const char *path)
{
    struct buffer text = {0};
    file_read(AT_FDCWD, path, MIB, &text, &(struct error){0});
    return text;
}

static uint64_t kib_after(struct buffer *text, const char *label)
{
    const char *line = strstr(buffer_text(text), label);
    return line ? KIB * strtoull(line + strlen(label), NULL, 10) : 0;
}

static struct usage measure_kernel(void)
{
    AUTO_BUFFER struct buffer stat = read_whole("/proc/stat"), info = read_whole("/proc/meminfo");
    uint64_t user = 0, nice = 0, system = 0, hard = 0, soft = 0;
    sscanf(buffer_text(&stat),
           "cpu %" SCNu64 " %" SCNu64 " %" SCNu64 " %*s %*s %" SCNu64 " %" SCNu64, &user, &nice,
           &system, &hard, &soft);
    return (struct usage){user + nice + system + hard + soft,
                          kib_after(&info, "MemTotal:") - kib_after(&info, "\nMemAvailable:"),
                          kib_after(&info, "\nCached:")};
}

/* With those of the children that it has waited for. */
static uint64_t ticks_of(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
    AUTO_BUFFER struct buffer stat = read_whole(path);
    uint64_t times[4] = {0};
    sscanf(strrchr(buffer_text(&stat), ')') ?: "",
           ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64 " %" SCNu64
           " %" SCNu64,
           &times[0], &times[1], &times[2], &times[3]);
    return times[0] + times[1] + times[2] + times[3];
}

static struct usage measure_processes(void)
{
    struct usage usage = {0};
    AUTO_PROCESS_TABLE struct process_table table = process_table_read();
    for (size_t i = 0; i < table.count; i++) {
        AUTO_FREE char *path = xasprintf("/proc/%d/smaps_rollup", table.entries[i].pid);
        AUTO_BUFFER struct buffer maps = read_whole(path);
        usage.ticks += ticks_of(table.entries[i].pid);
        usage.memory += kib_after(&maps, "\nPss_Anon:") + kib_after(&maps, "\nPss_Shmem:");
        usage.cache += kib_after(&maps, "\nPss_File:");
    }
    return usage;
}

static uint64_t measure_disk(void)
{
    AUTO_BUFFER struct buffer report = read_whole(DISK_REPORT);
    uint64_t bytes = 0;
    struct statvfs disk;
    if (report.length == sizeof(bytes))
        memcpy(&bytes, report.data, sizeof(bytes));
    else if (statvfs("/", &disk) == 0)
        bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
    return bytes;
}

json_t *usage_measure(bool own_kernel)
{
    struct usage usage = own_kernel ? measure_kernel() : measure_processes();
    return json_pack("{sI sI sI sI}", "cpu_ms",
                     (json_int_t)usage.ticks * 1000 / sysconf(_SC_CLK_TCK), "memory_bytes",
                     (json_int_t)usage.memory, "cache_bytes", (json_int_t)usage.cache, "disk_bytes",
                     (json_int_t)measure_disk());
}
