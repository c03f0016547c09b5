#include "server/daemon/quotas/free_memory.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/store/tables.h"
#include "server/machine/machine.h"
#include "server/protocol/session_record.h"

#include <ctype.h>
#include <inttypes.h>

#define UNKNOWN UINT64_MAX
#define FILE_MAX (64 * KIB)
#define RESERVE (256 * MIB) /* for the server, and for sessions that grow */

/* The two versions of cgroups, by what follows the first colon of a line in /proc/self/cgroup. */
static const struct hierarchy {
    const char *line, *mount, *limit, *usage, *cache;
} HIERARCHIES[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "\ntotal_inactive_file "},
};

/* What follows `label` in a file, to the end of that line. The caller frees it. */
static char *read_after(const char *folder, const char *file, const char *label)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    AUTO_BUFFER struct buffer text = {0};
    struct error err;
    buffer_put_u8(&text, '\n');
    const char *found = file_read(AT_FDCWD, path, FILE_MAX, &text, &err)
                            ? text_after(strstr(buffer_text(&text), label) ?: "", label)
                            : NULL;
    return found ? xstrndup(found, strcspn(found, "\n")) : NULL;
}

static uint64_t read_number(const char *folder, const char *file, const char *label,
                            uint64_t fallback)
{
    AUTO_FREE char *text = read_after(folder, file, label);
    const char *digits = text ? text + strspn(text, " ") : "";
    return isdigit((unsigned char)*digits) ? strtoull(digits, NULL, 10) : fallback;
}

/* The kernel drops cached files that have not been used lately, so those count as free. */
static uint64_t group_available(const struct hierarchy *hierarchy, const char *folder)
{
    uint64_t limit = read_number(folder, hierarchy->limit, "\n", UNKNOWN);
    if (limit == UNKNOWN)
        return UNKNOWN;
    uint64_t usage = read_number(folder, hierarchy->usage, "\n", 0);
    uint64_t cache = read_number(folder, "memory.stat", hierarchy->cache, 0);
    return limit - MIN(limit, usage - MIN(usage, cache));
}

static uint64_t hierarchy_available(const struct hierarchy *hierarchy, const char *root)
{
    AUTO_FREE char *group = read_after(root, "proc/self/cgroup", hierarchy->line);
    uint64_t least = UNKNOWN;
    for (char *end = group ? group + strlen(group) : NULL; end; end = strrchr(group, '/')) {
        *end = '\0';
        AUTO_FREE char *folder = xasprintf("%s%s%s", root, hierarchy->mount, group);
        uint64_t available = group_available(hierarchy, folder);
        least = MIN(least, available);
    }
    return least;
}

uint64_t free_memory_available(const char *root)
{
    uint64_t kib = read_number(root, "proc/meminfo", "\nMemAvailable:", UNKNOWN);
    uint64_t least = kib == UNKNOWN ? UNKNOWN : kib * KIB;
    for (size_t i = 0; i < ARRAY_SIZE(HIERARCHIES); i++) {
        uint64_t available = hierarchy_available(&HIERARCHIES[i], root);
        least = MIN(least, available);
    }
    return least;
}

bool free_memory_admit(struct database *database, enum isolation level, const char *size,
                       size_t count, struct error *err)
{
    return free_memory_admit_bytes(database, count * machine_expected_memory(level, size), 0, err);
}

bool free_memory_admit_bytes(struct database *database, uint64_t needed, uint64_t promised,
                             struct error *err)
{
    json_auto_t *starting = store_live_sessions(database, true, err);
    if (!starting)
        return false;
    promised += RESERVE;
    for (size_t i = 0; i < json_array_size(starting); i++) {
        AUTO_SESSION_RECORD struct session_record record = {0};
        session_record_read(&record, SESSION_INHERITED, json_array_get(starting, i));
        promised += machine_expected_memory(record.isolation, record.size);
    }

    uint64_t available = free_memory_available("");
    uint64_t spare = available - MIN(available, promised);
    return needed <= spare ||
           error_set(err, ERROR_AT_CAPACITY,
                     "this needs about %" PRIu64 " MiB of memory and the host can spare %" PRIu64
                     "; end a session, or choose a smaller size",
                     needed / MIB, spare / MIB);
}
