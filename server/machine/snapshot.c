#include "server/machine/snapshot.h"

#include "common/file.h"
#include "common/json.h"
#include "server/machine/qemu/disk.h"
#include "server/machine/qemu/manifest.h"
#include "server/machine/qemu/origin.h"

#include <sys/stat.h>

bool machine_snapshot_sync(const char *snapshot, struct error *err)
{
    AUTO_FREE char *parent = xasprintf("%s/..", snapshot);
    return origin_own(snapshot, parent, err) && file_sync_folder(snapshot, err);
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
    if (!manifest || !manifest_check_files(manifest, snapshot, err))
        return false;
    struct error cause;
    return manifest_check_host(manifest, &cause) ||
           error_set(err, cause.code, "%s%s", cause.message,
                     cause.code == ERROR_UNSUPPORTED ? "; its files can still be exported" : "");
}

bool machine_snapshot_export(const char *snapshot, const char *machine_key, int output,
                             struct error *err)
{
    json_auto_t *manifest = manifest_read(snapshot, err);
    AUTO_FREE char *key = manifest_key(manifest, machine_key);
    AUTO_FREE char *passphrase = key ? disk_unseal(snapshot, ORIGIN_DISK, key, err) : NULL;
    return manifest && (!key || passphrase) &&
           disk_export_home(&(struct disk){snapshot, ORIGIN_DISK, passphrase},
                            (uint64_t)json_get_integer(manifest, "disk_mib", 0), output, err);
}

void machine_snapshots_sweep(const char *parent)
{
    origin_sweep(parent);
}
