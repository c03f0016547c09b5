#include "server/machine/snapshot.h"

#include "common/json.h"
#include "server/machine/disk.h"
#include "server/machine/manifest.h"
#include "server/machine/origin.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool machine_snapshot_sync(const char *snapshot, struct error *err)
{
    if (!origin_own(snapshot, err))
        return false;
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(snapshot, &entries, NULL, NULL);
    bool synced = count >= 0 || error_errno(err, "cannot read %s", snapshot);
    /* The entries include the folder itself and its parent. */
    for (int i = 0; i < count; i++) {
        AUTO_CLOSE int fd = synced ? origin_open(snapshot, entries[i]->d_name, O_RDONLY, err) : -1;
        synced = fd >= 0 && (fsync(fd) == 0 || error_errno(err, "cannot write %s", snapshot));
        free(entries[i]);
    }
    return synced;
}

uint64_t machine_snapshot_size(const char *snapshot)
{
    static const char *const OWN[] = {ORIGIN_DEVICES, ORIGIN_PAGES, ORIGIN_DISK, ORIGIN_MANIFEST};

    uint64_t size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(OWN); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", snapshot, OWN[i]);
        struct stat status;
        if (stat(path, &status) == 0)
            size += (uint64_t)status.st_blocks * S_BLKSIZE;
    }
    return size;
}

bool machine_snapshot_check(const char *snapshot, struct error *err)
{
    json_auto_t *manifest = manifest_read(snapshot, err);
    return manifest && manifest_check_host(manifest, err);
}

bool machine_snapshot_export(const char *snapshot, int output, struct error *err)
{
    json_auto_t *manifest = manifest_read(snapshot, err);
    return manifest &&
           disk_export_home(snapshot, (uint64_t)json_get_integer(manifest, "disk_mib", 0), output,
                            err);
}

void machine_snapshots_sweep(const char *parent)
{
    origin_sweep(parent);
}
