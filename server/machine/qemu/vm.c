/* The `kvm` and `emulated` levels: every machine is a clone of a template or of a snapshot. */
#include "common/file.h"
#include "common/limits.h"
#include "common/link_frame.h"
#include "server/machine/qemu/manifest.h"
#include "server/machine/qemu/origin.h"
#include "server/machine/qemu/probe.h"
#include "server/machine/qemu/qemu.h"
#include "server/machine/qemu/template.h"
#include "server/protocol/saved_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In a machine's folder: its own links to its origin's files. */
#define OWN_ORIGIN "origin"
/* And while it is unloaded, the key of those files, which is empty if they are not sealed. */
#define OWN_ORIGIN_KEY "origin.key"

struct vm {
    struct hardware hardware;
    char *origin;
    /* The origin's key, passphrase and memory map. A restored machine loads the map on first
     * use. */
    char *origin_key, *origin_passphrase;
    int map;

    char *passphrase; /* of its overlay */
    struct qemu qemu;
    ino_t link_inode;

    /* While it is unloaded: the guest's end of the link, and the key of the files in its folder. */
    int unloaded_link;
    char *unloaded_key;
};

static bool emulated_check(struct error *err)
{
    static const char *const PROGRAMS[] = {QEMU_PROGRAM, "qemu-img", "bwrap", "mkfs.erofs",
                                           "mkfs.ext4"};

    for (size_t i = 0; i < ARRAY_SIZE(PROGRAMS); i++) {
        AUTO_FREE char *path = jail_find_program(PROGRAMS[i], err);
        if (!path)
            return false;
    }
    return true;
}

static bool kvm_check(struct error *err)
{
    if (!emulated_check(err))
        return false;
    if (probe_kvm(err))
        return true;
    struct error cause = *err;
    return cause.code != ERROR_TIMEOUT &&
           error_set(err, ERROR_UNSUPPORTED,
                     "KVM does not work: %s. The levels container and emulated (--isolation) need "
                     "no KVM, but isolate less",
                     cause.message);
}

static bool vm_prepare(struct machine_image *image, const char *ca_pem, struct error *err)
{
    AUTO_FREE char *template = template_provide(image->description, ca_pem, err);
    if (!template || !cache_holds_add(&image->holds, template, err))
        return false;
    json_object_set_new(image->description, "template", json_string(template));
    AUTO_FREE char *origin = cache_entry_path(template);
    image->memory = pages_load(origin, NULL, err);
    return image->memory >= 0;
}

static bool vm_new(struct machine *machine, struct error *err)
{
    machine->vm = NEW(struct vm);
    *machine->vm = (struct vm){
        .origin = xasprintf("%s/" OWN_ORIGIN, machine->folder),
        .map = -1,
        .qemu = QEMU_NONE,
        .unloaded_link = -1,
    };
    return hardware_read(&machine->vm->hardware, machine->description, err);
}

/* Copies or links all that the machine needs of its image, so that the image can be freed. */
static bool adopt_origin(struct machine *machine, struct error *err)
{
    const json_t *description = machine->description;
    struct vm *vm = machine->vm;
    vm->origin_key = json_copy_string(description, "key");
    vm->origin_passphrase = json_copy_string(description, "passphrase");
    vm->map = open(json_get_string(description, "memory", ""), O_RDONLY | O_CLOEXEC);
    if (vm->map < 0)
        return error_errno(err, "cannot open the image's memory in the process that prepared it");
    AUTO_FREE char *template = cache_entry_path(json_get_string(description, "template", ""));
    /* A snapshot's seals were checked when it was opened, which may be long ago. */
    const char *snapshot = json_get_string(description, "snapshot", NULL);
    json_auto_t *manifest = snapshot ? manifest_read(snapshot, err) : NULL;
    if (snapshot && !(manifest && manifest_check_files(manifest, snapshot, err)))
        return false;
    return origin_keep(snapshot ? snapshot : template, vm->origin, &machine->holds, err);
}

/* A restored machine has no image, so it does here what machine_image_open() does for others. */
static bool load_origin(struct machine *machine, struct error *err)
{
    struct vm *vm = machine->vm;
    if (vm->map >= 0)
        return true;
    json_auto_t *manifest = manifest_read(machine->folder, err);
    if (!manifest || !manifest_check_host(manifest, err))
        return false;
    if (vm->origin_key && !vm->origin_passphrase &&
        !(vm->origin_passphrase = disk_unseal(vm->origin, ORIGIN_DISK, vm->origin_key, err)))
        return false;
    vm->map = pages_load(vm->origin, vm->origin_key, err);
    return vm->map >= 0;
}

static struct disk overlay_of(const struct machine *machine)
{
    return (struct disk){machine->folder, DISK_OVERLAY, machine->vm->passphrase};
}

/* Returns `disk`, or NULL for a clone of a template. */
static const struct disk *find_saved_disk(const struct vm *vm, struct disk *disk)
{
    *disk = (struct disk){vm->origin, ORIGIN_DISK, vm->origin_passphrase};
    return origin_has(vm->origin, ORIGIN_MANIFEST) ? disk : NULL;
}

static bool start_qemu(struct machine *machine, int link, struct error *err)
{
    struct vm *vm = machine->vm;
    struct qemu_order order = {
        .hardware = vm->hardware,
        .disk_mib = machine->disk_mib,
        .origin = vm->origin,
        .cgroup = machine->cgroup,
        .link = link,
        .output = machine->output,
    };
    struct disk saved, overlay = overlay_of(machine);
    bool started =
        qemu_clone(&vm->qemu, &order, vm->map, find_saved_disk(vm, &saved), &overlay, err);
    machine->pid = vm->qemu.jail;
    return started;
}

static void end_qemu(struct machine *machine)
{
    jail_kill(machine->pid);
    machine->pid = 0;
    qemu_close(&machine->vm->qemu);
}

static void discard_unloaded(struct machine *machine)
{
    static const char *const FILES[] = {ORIGIN_MANIFEST, ORIGIN_PAGES, ORIGIN_DEVICES,
                                        (DISK_OVERLAY DISK_KEY_SUFFIX), OWN_ORIGIN_KEY};

    AUTO_CLOSE int folder = open(machine->folder, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_SIZE(FILES); i++)
        unlinkat(folder, FILES[i], 0);
    fd_close(&machine->vm->unloaded_link);
    free(STEAL(machine->vm->unloaded_key));
}

/* A saved guest still has the state of its last connection. This frame tells it that a new one
 * begins. */
static bool redial(struct machine *machine, int guest_end, struct error *err)
{
    struct stat status;
    AUTO_BUFFER struct buffer frame = {0};
    link_frame_write(&frame, &(struct link_frame){.type = LINK_REDIAL});
    if (fstat(guest_end, &status) < 0 || !file_write_all(machine->link, frame.data, frame.length))
        return error_errno(err, "cannot dial the guest");
    machine->vm->link_inode = status.st_ino;
    return true;
}

static bool vm_start(struct machine *machine, int link, struct error *err)
{
    if ((!machine->vm && !(vm_new(machine, err) && adopt_origin(machine, err))) ||
        !load_origin(machine, err))
        return false;
    struct vm *vm = machine->vm;
    end_qemu(machine);
    discard_unloaded(machine);
    free(vm->passphrase);
    vm->passphrase = saved_file_random_key();
    struct disk overlay = overlay_of(machine);
    return disk_create(&overlay, machine->disk_mib, err) && start_qemu(machine, link, err) &&
           qemu_load_devices(&vm->qemu, vm->origin, vm->origin_key, err) &&
           redial(machine, link, err);
}

static bool vm_restore(struct machine *machine, int link, struct error *err)
{
    json_auto_t *manifest = vm_new(machine, err) ? manifest_read(machine->folder, err) : NULL;
    if (!manifest)
        return false;
    struct vm *vm = machine->vm;
    AUTO_BUFFER struct buffer origin_key = {0};
    vm->unloaded_key = manifest_key(manifest, machine->key);
    if (!saved_file_load(machine->folder, OWN_ORIGIN_KEY, vm->unloaded_key, KIB, &origin_key, err))
        return false;
    vm->origin_key = origin_key.length ? xstrdup(buffer_text(&origin_key)) : NULL;
    vm->unloaded_link = fcntl(link, F_DUPFD_CLOEXEC, 0);
    return redial(machine, vm->unloaded_link, err);
}

static bool vm_pause(struct machine *machine, struct error *err)
{
    return qemu_set_running(&machine->vm->qemu, false, err);
}

/* Takes the guest's end of the link back from QEMU. If we kept a copy all along, the worker would
 * see no end of file when QEMU dies. */
static bool recover_link(struct vm *vm, struct error *err)
{
    struct stat status;
    vm->unloaded_link = qemu_take_link(&vm->qemu, err);
    if (vm->unloaded_link < 0)
        return false;
    if (fstat(vm->unloaded_link, &status) < 0 || !S_ISSOCK(status.st_mode) ||
        status.st_ino != vm->link_inode)
        return error_set(err, ERROR_GUEST_FAILED, "QEMU has let go of the link");
    return true;
}

static bool write_unloaded(struct machine *machine, struct error *err)
{
    struct vm *vm = machine->vm;
    const char *folder = machine->folder, *origin_key = vm->origin_key ?: "";
    const char *key = vm->unloaded_key = manifest_write(machine, folder, err);
    struct disk overlay = overlay_of(machine);
    return key && qemu_save_devices(&vm->qemu, folder, key, err) &&
           pages_save(&vm->qemu.memory, NULL, NULL, folder, key, err) &&
           disk_seal(&overlay, key, err) &&
           saved_file_store(folder, OWN_ORIGIN_KEY, key, origin_key, strlen(origin_key), err);
}

static bool vm_unload(struct machine *machine, const char *snapshots, struct error *err)
{
    struct vm *vm = machine->vm;
    if (!recover_link(vm, err) || !write_unloaded(machine, err) ||
        !origin_own(vm->origin, snapshots, err) || !file_sync_folder(vm->origin, err) ||
        !file_sync_folder(machine->folder, err)) {
        discard_unloaded(machine);
        return false;
    }
    end_qemu(machine);
    return true;
}

/* Starts a QEMU with the memory of an unloaded machine, and with its devices as yet unset. */
static bool reload_memory(struct machine *machine, struct error *err)
{
    struct vm *vm = machine->vm;
    free(vm->passphrase);
    vm->passphrase = disk_unseal(machine->folder, DISK_OVERLAY, vm->unloaded_key, err);
    return vm->passphrase && load_origin(machine, err) &&
           start_qemu(machine, vm->unloaded_link, err) &&
           pages_restore(&vm->qemu.memory, machine->folder, vm->unloaded_key, err);
}

static bool vm_resume(struct machine *machine, struct error *err)
{
    struct vm *vm = machine->vm;
    if (!machine->unloaded)
        return qemu_set_running(&vm->qemu, true, err);
    bool woken = reload_memory(machine, err) &&
                 qemu_load_devices(&vm->qemu, machine->folder, vm->unloaded_key, err);
    if (woken)
        discard_unloaded(machine);
    else
        end_qemu(machine);
    return woken;
}

static bool save_pages(const struct vm *vm, const char *snapshot, const char *key,
                       struct error *err)
{
    return pages_save(&vm->qemu.memory, vm->origin, vm->origin_key, snapshot, key, err);
}

static bool save_unloaded_guest(struct machine *machine, const char *snapshot, const char *key,
                                struct error *err)
{
    AUTO_BUFFER struct buffer devices = {0};
    bool saved =
        saved_file_load(machine->folder, ORIGIN_DEVICES, machine->vm->unloaded_key,
                        QEMU_DEVICES_MAX, &devices, err) &&
        saved_file_store(snapshot, ORIGIN_DEVICES, key, devices.data, devices.length, err) &&
        reload_memory(machine, err) && save_pages(machine->vm, snapshot, key, err);
    end_qemu(machine);
    return saved;
}

static bool vm_save(struct machine *machine, const char *snapshot, struct error *err)
{
    struct vm *vm = machine->vm;
    AUTO_FREE char *key = manifest_write(machine, snapshot, err);
    if (!key || !(machine->unloaded ? save_unloaded_guest(machine, snapshot, key, err)
                                    : qemu_save_devices(&vm->qemu, snapshot, key, err) &&
                                          save_pages(vm, snapshot, key, err)))
        return false;
    struct disk saved, overlay = overlay_of(machine);
    return disk_save(find_saved_disk(vm, &saved), &overlay, machine->disk_mib, snapshot, key,
                     err) &&
           origin_share_base(vm->origin, snapshot, err) && manifest_list_files(snapshot, err);
}

static void vm_release(struct machine *machine)
{
    struct vm *vm = STEAL(machine->vm);
    if (!vm)
        return;
    qemu_close(&vm->qemu);
    fd_close(&vm->unloaded_link);
    fd_close(&vm->map);
    free(vm->origin);
    free(vm->origin_key);
    free(vm->origin_passphrase);
    free(vm->passphrase);
    free(vm->unloaded_key);
    free(vm);
}

#define VM_DRIVER(check_host)                                                               \
    {                                                                                       \
        .check = (check_host), .prepare = vm_prepare, .start = vm_start, .pause = vm_pause, \
        .resume = vm_resume, .unload = vm_unload, .save = vm_save, .restore = vm_restore,   \
        .release = vm_release,                                                              \
    }

const struct driver kvm_driver = VM_DRIVER(kvm_check);
const struct driver emulated_driver = VM_DRIVER(emulated_check);
