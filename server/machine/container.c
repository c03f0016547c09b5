/* The `container` level: runc, in a jail that stacks the image's layers under a tmpfs. The bundle
 * and all that the guest writes live in that tmpfs, so they vanish with the jail. */
#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "server/machine/driver.h"
#include "server/machine/jail.h"
#include "server/machine/oci_config.h"
#include "server/machine/standstill.h"

#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/* Any folder would do that every host has and that the guest's root may enter. */
#define BUNDLE "/mnt"

enum {
    FILES_MAX = 1 << 20,
};

/* Made before the jail, where nothing may be allocated. */
struct bundle {
    const char *entries;
    const char *tmpfs_options;
    const char *overlay_options;
    const struct buffer *config;
};

static const char *furnish_bundle(const void *context)
{
    const struct bundle *bundle = context;

    /* The layers are named relative to here, so the cache's path may hold any character. */
    if (chdir(bundle->entries) < 0)
        return "enter the cache";
    umask(022);
    if (mount("tmpfs", BUNDLE, "tmpfs", 0, bundle->tmpfs_options) < 0 ||
        mkdir(BUNDLE "/upper", 0755) < 0 || mkdir(BUNDLE "/work", 0755) < 0 ||
        mkdir(BUNDLE "/root", 0755) < 0)
        return "create the writable layer";
    if (mount("overlay", BUNDLE "/root", "overlay", 0, bundle->overlay_options) < 0)
        return "stack the image's layers";

    int fd = open(BUNDLE "/config.json", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 || !file_write_all(fd, bundle->config->data, bundle->config->length) ||
        chdir(BUNDLE) < 0)
        return "write the bundle";
    return NULL;
}

static void container_release(struct machine *machine)
{
    standstill_free(STEAL(machine->standstill));
}

static bool container_start(struct machine *machine, int link, struct error *err)
{
    container_release(machine);
    json_auto_t *document = oci_config_load(machine->size, err);
    if (!document)
        return false;
    AUTO_BUFFER struct buffer config = {0};
    json_write(&config, document);

    const json_t *layers = json_object_get(machine->description, "layers");
    AUTO_BUFFER struct buffer overlay = {0};
    buffer_append_text(&overlay,
                       "userxattr,upperdir=" BUNDLE "/upper,workdir=" BUNDLE "/work,lowerdir=");
    for (size_t i = json_array_size(layers); i-- > 0;)
        buffer_printf(&overlay, "%s/root%s", json_string_value(json_array_get(layers, i)),
                      i > 0 ? ":" : "");

    AUTO_FREE char *entries = cache_entry_path("");
    AUTO_FREE char *tmpfs =
        xasprintf("mode=755,size=%" PRIu64 ",nr_inodes=%d", machine->disk_mib * MIB, FILES_MAX);
    struct jail_spec spec = {
        .argv = (const char *[]){"runc", "--root=state", "--rootless=true", "run",
                                 "--preserve-fds=1", "deskbox", NULL},
        .fds = {-1, machine->output, machine->output, link},
        .fd_count = 4,
        .guest_ids = true,
        .cgroup = machine->cgroup,
        .furnish = furnish_bundle,
        .context = &(struct bundle){entries, tmpfs, buffer_text(&overlay), &config},
    };
    pid_t pid = jail_start(&spec, err);
    machine->pid = MAX(pid, 0);
    return pid > 0;
}

static bool container_pause(struct machine *machine, struct error *err)
{
    machine->standstill = standstill_begin(machine->pid, err);
    return machine->standstill != NULL;
}

static bool container_resume(struct machine *machine, struct error *err)
{
    standstill_end(STEAL(machine->standstill));
    return true;
}

static bool container_check(struct error *err)
{
    AUTO_FREE char *runc = jail_find_program("runc", err);
    return runc != NULL;
}

const struct driver container_driver = {
    .check = container_check,
    .start = container_start,
    .pause = container_pause,
    .resume = container_resume,
    .release = container_release,
};
