/* The `container` level: runc, in a jail that stacks the image's layers under the guest's disk. The
 * bundle is a tmpfs, which vanishes with the jail. */
#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "server/machine/container/disk.h"
#include "server/machine/container/freeze.h"
#include "server/machine/container/oci_config.h"
#include "server/machine/container/watchdog.h"
#include "server/machine/driver/driver.h"
#include "server/machine/jail/jail.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Any folder would do that every host has and that the guest's root may enter. */
#define BUNDLE "/mnt"
#define DISK BUNDLE "/disk"
#define DISK_REPORT BUNDLE "/disk-used"

enum {
    FILES_MAX = 1 << 20,
};

/* This is filled in before the jail starts, because the jail's set-up must not allocate memory. */
struct bundle {
    const char *entries;
    const char *tmpfs_options;
    const char *overlay_options;
    const struct buffer *config;
    const char *disk;            /* or NULL, to keep the guest's files in the bundle */
    const cpu_set_t *processors; /* or NULL */
    struct watchdog_limits watched;
    int output;
};

/* A supervisor has only one thread, so a fork of it can safely allocate memory. */
static bool start_watchdog(const struct bundle *bundle)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid > 0;
    prctl(PR_SET_NAME, "deskbox-watch");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(bundle->output, fd);
    closefrom(STDERR_FILENO + 1);
    watchdog_run(&bundle->watched);
}

static const char *limit_guest(const struct bundle *bundle)
{
    rlim_t disk_bytes = bundle->watched.disk_bytes;
    if ((disk_bytes || bundle->watched.memory_bytes) && !start_watchdog(bundle))
        return "start the watchdog";
    /* A single fallocate() could fill the host's disk before the watchdog's next check. */
    if (disk_bytes && setrlimit(RLIMIT_FSIZE, &(struct rlimit){disk_bytes, disk_bytes}) < 0)
        return "limit the size of files";
    if (bundle->processors && sched_setaffinity(0, sizeof(cpu_set_t), bundle->processors) < 0)
        return "choose processors";
    return NULL;
}

static const char *set_up_bundle(const void *context)
{
    const struct bundle *bundle = context;

    /* The layers are named relative to here, so the cache's path may hold any character. */
    if (chdir(bundle->entries) < 0)
        return "enter the cache";
    umask(022);
    if (mount("tmpfs", BUNDLE, "tmpfs", 0, bundle->tmpfs_options) < 0 || mkdir(DISK, 0755) < 0 ||
        (bundle->disk && mount(bundle->disk, DISK, NULL, MS_BIND, NULL) < 0) ||
        mkdir(DISK "/upper", 0755) < 0 || mkdir(DISK "/work", 0755) < 0 ||
        mkdir(BUNDLE "/root", 0755) < 0)
        return "create the writable layer";
    if (mount("overlay", BUNDLE "/root", "overlay", 0, bundle->overlay_options) < 0)
        return "stack the image's layers";

    int report = open(DISK_REPORT, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (report < 0 || ftruncate(report, sizeof(uint64_t)) < 0)
        return "create the report on its disk";
    int fd = open(BUNDLE "/config.json", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 || !file_write_all(fd, bundle->config->data, bundle->config->length) ||
        chdir(BUNDLE) < 0)
        return "write the bundle";
    return limit_guest(bundle);
}

/* Picks as many of our processors as the size has, at random, so that machines spread over the
 * host. */
static cpu_set_t choose_processors(const struct machine_size *size)
{
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    sched_getaffinity(0, sizeof(chosen), &chosen);
    while (CPU_COUNT(&chosen) > size->processors) {
        uint16_t number;
        crypto_random(&number, sizeof(number));
        CPU_CLR(number % CPU_SETSIZE, &chosen);
    }
    return chosen;
}

static void container_release(struct machine *machine)
{
    freeze_free(STEAL(machine->freeze));
    fd_close(&machine->disk_lock);
}

static bool container_prepare(struct machine_image *image, const char *ca_pem, struct error *err)
{
    container_disk_sweep();
    return true;
}

static bool container_start(struct machine *machine, int link, struct error *err)
{
    container_release(machine);
    AUTO_FREE char *disk = NULL;
    if (!container_disk_remove(machine->folder, err) ||
        (machine->disk_mib > CONTAINER_MEMORY_DISK_MIB &&
         !(disk = container_disk_create(machine->folder, &machine->disk_lock, err))))
        return false;
    json_auto_t *document = oci_config_load(machine->size, err);
    if (!document)
        return false;
    /* The guest would otherwise see only how full the host's disk is. */
    if (disk)
        json_array_append_new(json_object_get(document, "mounts"),
                              json_pack("{ss ss ss s[ss]}", "destination", "/dev/deskbox-disk",
                                        "type", "bind", "source", DISK_REPORT, "options", "bind",
                                        "ro"));
    AUTO_BUFFER struct buffer config = {0};
    json_write(&config, document);

    const json_t *layers = json_object_get(machine->description, "layers");
    AUTO_BUFFER struct buffer overlay = {0};
    /* The disk is deleted with the session, so "volatile" skips syncing it. */
    buffer_append_text(&overlay, "userxattr,volatile,upperdir=" DISK "/upper,workdir=" DISK
                                 "/work,lowerdir=");
    for (size_t i = json_array_size(layers); i-- > 0;)
        buffer_printf(&overlay, "%s/root%s", json_string_value(json_array_get(layers, i)),
                      i > 0 ? ":" : "");

    AUTO_FREE char *entries = cache_entry_path("");
    AUTO_FREE char *tmpfs =
        xasprintf("mode=755,size=%" PRIu64 ",nr_inodes=%d", machine->disk_mib * MIB, FILES_MAX);
    cpu_set_t processors = choose_processors(machine->size);
    struct bundle bundle = {
        .entries = entries,
        .tmpfs_options = tmpfs,
        .overlay_options = buffer_text(&overlay),
        .config = &config,
        .disk = disk,
        .processors = machine->cgroup ? NULL : &processors,
        .watched = {machine->cgroup ? 0 : machine->size->memory_mib * MIB,
                    disk ? machine->disk_mib * MIB : 0, DISK, DISK_REPORT},
        .output = machine->output,
    };
    struct jail_spec spec = {
        .argv = (const char *[]){"runc", "--root=state", "--rootless=true", "run",
                                 "--preserve-fds=1", "deskbox", NULL},
        .fds = {-1, machine->output, machine->output, link},
        .fd_count = 4,
        .guest_ids = true,
        .cgroup = machine->cgroup,
        .set_up = set_up_bundle,
        .context = &bundle,
    };
    pid_t pid = jail_start(&spec, err);
    machine->pid = MAX(pid, 0);
    return pid > 0;
}

static bool container_pause(struct machine *machine, struct error *err)
{
    machine->freeze = freeze_begin(machine->pid, err);
    return machine->freeze != NULL;
}

static bool container_resume(struct machine *machine, struct error *err)
{
    freeze_end(STEAL(machine->freeze));
    return true;
}

static bool container_check(struct error *err)
{
    AUTO_FREE char *runc = jail_find_program("runc", err);
    return runc != NULL;
}

const struct driver container_driver = {
    .check = container_check,
    .prepare = container_prepare,
    .start = container_start,
    .pause = container_pause,
    .resume = container_resume,
    .release = container_release,
};
