#include "server/machine/disk.h"

#include "common/file.h"
#include "common/limits.h"
#include "server/machine/origin.h"
#include "server/machine/sandbox.h"

#include <inttypes.h>
#include <unistd.h>

#define CLUSTER (64 * KIB)
#define BYTES_PER_L1_ENTRY (CLUSTER / 8 * CLUSTER)

/* QEMU's descriptions of the layers. Each names its backing, so that no header is believed. */
#define RAW(path) "{\"driver\":\"file\",\"locking\":\"off\",\"filename\":\"" path "\"}"
#define QCOW2(path, backing) "{\"driver\":\"qcow2\",\"file\":" RAW(path) ",\"backing\":" backing "}"

enum {
    QCOW2_MAGIC = 0x514649fb,
    QCOW2_VERSION = 3,
    QCOW2_HEADER_SIZE = 104,
    CLUSTER_BITS = 16,
    REFCOUNT_BITS_ORDER = 4,
};

/* The clusters of an empty image. */
enum {
    HEADER,
    REFCOUNT_TABLE,
    REFCOUNT_BLOCK,
    L1_TABLE,
    CLUSTERS,
};

static bool write_cluster(int fd, unsigned cluster, struct buffer *start)
{
    bool written = pwrite(fd, start->data, start->length, (off_t)(cluster * CLUSTER)) ==
                   (ssize_t)start->length;
    buffer_clear(start);
    return written;
}

/* By hand, because running qemu-img would add a tenth to the time of a start. */
static bool write_empty_qcow2(int fd, uint64_t size)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_put_u32(&out, QCOW2_MAGIC);
    buffer_put_u32(&out, QCOW2_VERSION);
    buffer_append(&out, (uint8_t[12]){0}, 12); /* no backing file */
    buffer_put_u32(&out, CLUSTER_BITS);
    buffer_put_u64(&out, size);
    buffer_put_u32(&out, 0); /* no encryption */
    buffer_put_u32(&out, (uint32_t)howmany(size, BYTES_PER_L1_ENTRY));
    buffer_put_u64(&out, L1_TABLE * CLUSTER);
    buffer_put_u64(&out, REFCOUNT_TABLE * CLUSTER);
    buffer_put_u32(&out, 1);
    buffer_append(&out, (uint8_t[36]){0}, 36); /* no snapshots and no features */
    buffer_put_u32(&out, REFCOUNT_BITS_ORDER);
    buffer_put_u32(&out, QCOW2_HEADER_SIZE);
    if (!write_cluster(fd, HEADER, &out))
        return false;

    buffer_put_u64(&out, REFCOUNT_BLOCK * CLUSTER);
    if (!write_cluster(fd, REFCOUNT_TABLE, &out))
        return false;
    for (int i = 0; i < CLUSTERS; i++)
        buffer_put_u16(&out, 1);
    return write_cluster(fd, REFCOUNT_BLOCK, &out) && ftruncate(fd, CLUSTERS * CLUSTER) == 0;
}

bool disk_create_overlay(const char *folder, uint64_t mib, struct error *err)
{
    AUTO_CLOSE int fd = origin_open(folder, DISK_OVERLAY, O_WRONLY | O_CREAT | O_TRUNC, err);
    return fd >= 0 && (write_empty_qcow2(fd, mib * MIB) ||
                       error_errno(err, "cannot create a disk in %s", folder));
}

bool disk_save(const char *origin, const char *folder, const char *snapshot, struct error *err)
{
    bool stacked = origin_has(origin, ORIGIN_DISK);
    AUTO_FREE char *lowest =
        stacked ? xasprintf("%s/" ORIGIN_DISK, origin) : xasprintf("%s/" DISK_OVERLAY, folder);
    if (!origin_copy(lowest, snapshot, ORIGIN_DISK, err))
        return false;
    if (!stacked)
        return true;

    AUTO_CLOSE int merged = origin_open(snapshot, ORIGIN_DISK, O_RDWR, err);
    AUTO_SANDBOX struct sandbox sandbox = sandbox_new();
    sandbox_show(&sandbox, origin, ORIGIN_DISK, false);
    sandbox_show(&sandbox, folder, DISK_OVERLAY, false);
    /* With any -B, it copies only what the top of the stack holds. */
    sandbox_add(sandbox.command, "qemu-img convert -n -O qcow2 -B none json:%s json:%s",
                QCOW2("/vm/" DISK_OVERLAY, QCOW2("/vm/" ORIGIN_DISK, "null")),
                QCOW2("/proc/self/fd/3", "null"));
    return merged >= 0 &&
           (sandbox_run(&sandbox, -1, merged, err) || error_prefix(err, "cannot save the disk"));
}

/* debugfs goes on after an error and exits with 0, so what it says is the verdict. It cannot give
 * files to the guest's users, and need not. $1 is the disk's size in bytes and $2 its description.
 */
static const char EXPORT_SCRIPT[] =
    "set -e; disk=/proc/self/fd/3\n"
    "prlimit --fsize=$1 qemu-img convert -O raw \"json:$2\" $disk\n"
    "debugfs -c -R 'rdump /upper/home/user /out' $disk 2>&1 >/dev/null |\n"
    "    grep -v -e '^debugfs [0-9]' -e 'catastrophic mode' -e 'while changing ownership' |\n"
    "    head -n 3 | grep . >&2 && exit 1\n"
    "tar --create --directory=/out/user --owner=user:1000 --group=user:1000 --sort=name .";

bool disk_export_home(const char *snapshot, uint64_t mib, int output, struct error *err)
{
    AUTO_CLOSE int scratch = origin_open(snapshot, ".", O_TMPFILE | O_RDWR, err);
    if (scratch < 0)
        return false;

    AUTO_SANDBOX struct sandbox sandbox = sandbox_new();
    sandbox_show(&sandbox, snapshot, ORIGIN_BASE_DISK, false);
    sandbox_show(&sandbox, snapshot, ORIGIN_DISK, false);
    /* A disk can claim to hold any amount, so the files are unpacked where there is a bound. */
    uint64_t host_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    sandbox_add(sandbox.walls, "--size %" PRIu64 " --tmpfs /out", MIN(mib * MIB, host_memory / 4));
    /* For files whose mode shuts their owner out. */
    sandbox_add(sandbox.walls, "--cap-add CAP_DAC_OVERRIDE");
    sandbox_add(sandbox.command, "sh -c");
    sandbox_add_verbatim(sandbox.command, EXPORT_SCRIPT);
    sandbox_add(sandbox.command, "export %" PRIu64 " %s", mib * MIB,
                QCOW2("/vm/" ORIGIN_DISK, RAW("/vm/" ORIGIN_BASE_DISK)));
    return sandbox_run(&sandbox, output, scratch, err) ||
           error_prefix(err, "cannot read the snapshot's files");
}
