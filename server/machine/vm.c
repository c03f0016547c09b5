/* The `kvm` and `emulated` levels: every machine is a clone of a template or of a snapshot. */
#include "common/file.h"
#include "common/json.h"
#include "common/link_frame.h"
#include "server/machine/disk.h"
#include "server/machine/jail.h"
#include "server/machine/manifest.h"
#include "server/machine/origin.h"
#include "server/machine/pages.h"
#include "server/machine/probe.h"
#include "server/machine/qemu.h"
#include "server/machine/template.h"

#include <sys/stat.h>
#include <unistd.h>

/* An unloaded machine has ORIGIN_DEVICES and ORIGIN_PAGES in its own folder. */
struct vm {
    char *origin;
    int memory; /* the origin's */
    struct qemu qemu;
    ino_t link_inode;
    int unloaded_link; /* the guest's end, while no QEMU has it; else -1 */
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
    struct error cause;
    if (!emulated_check(err))
        return false;
    return probe_kvm(&cause) ||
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
    image->memory = pages_load(origin, err);
    return image->memory >= 0;
}

/* Takes hold of all that the machine needs of its image. A template is held in the cache. */
static bool adopt_origin(struct machine *machine, struct error *err)
{
    const json_t *description = machine->description;
    const char *snapshot = json_get_string(description, "snapshot", NULL);
    machine->vm = NEW(struct vm);
    *machine->vm = (struct vm){
        .origin = snapshot ? xasprintf("%s/origin", machine->folder)
                           : cache_entry_path(json_get_string(description, "template", "")),
        .qemu = QEMU_NONE,
        .unloaded_link = -1,
    };
    machine->vm->memory = open(json_get_string(description, "memory", ""), O_RDONLY | O_CLOEXEC);
    if (machine->vm->memory < 0)
        return error_errno(err, "cannot open the image's memory in the process that prepared it");
    return !snapshot || origin_keep(snapshot, machine->vm->origin, &machine->holds, err);
}

static bool start_qemu(struct machine *machine, int link, struct error *err)
{
    struct vm *vm = machine->vm;
    struct qemu_order order = {
        .level = machine->level,
        .size = machine->size,
        .machine_type = json_get_string(machine->description, "machine_type", ""),
        .disk_mib = machine->disk_mib,
        .origin = vm->origin,
        .cgroup = machine->cgroup,
        .link = link,
        .output = machine->output,
    };
    bool started = qemu_clone(&vm->qemu, &order, vm->memory, machine->folder, err);
    machine->pid = vm->qemu.jail;
    return started;
}

static void end_qemu(struct machine *machine)
{
    jail_kill(machine->pid);
    machine->pid = 0;
    qemu_forget(&machine->vm->qemu);
}

static void discard_unloaded(struct machine *machine)
{
    AUTO_CLOSE int folder = open(machine->folder, O_PATH | O_CLOEXEC);
    unlinkat(folder, ORIGIN_PAGES, 0);
    unlinkat(folder, ORIGIN_DEVICES, 0);
    fd_close(&machine->vm->unloaded_link);
}

/* The saved guest holds the link of its last dialler. This tells it that there is a new one. */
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
    if (!machine->vm && !adopt_origin(machine, err))
        return false;
    struct vm *vm = machine->vm;
    end_qemu(machine);
    discard_unloaded(machine);
    return disk_create_overlay(machine->folder, machine->disk_mib, err) &&
           start_qemu(machine, link, err) && qemu_wake(&vm->qemu, vm->origin, err) &&
           redial(machine, link, err);
}

static bool vm_pause(struct machine *machine, struct error *err)
{
    return qemu_set_running(&machine->vm->qemu, false, err);
}

static bool save_pages(const struct vm *vm, const char *origin, const char *to, struct error *err)
{
    AUTO_CLOSE int file = origin_open(to, ORIGIN_PAGES, O_WRONLY | O_CREAT | O_TRUNC, err);
    return file >= 0 && pages_save(vm->qemu.monitor.peer, vm->memory, origin, file, err);
}

/* Keeping the guest's end all along would hide a dead guest from the worker. */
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

static bool vm_unload(struct machine *machine, struct error *err)
{
    struct vm *vm = machine->vm;
    if (vm->unloaded_link >= 0)
        return true;
    if (!recover_link(vm, err) || !qemu_save_devices(&vm->qemu, machine->folder, err) ||
        !save_pages(vm, NULL, machine->folder, err)) {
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
    AUTO_CLOSE int pages = origin_open(machine->folder, ORIGIN_PAGES, O_RDONLY, err);
    return pages >= 0 && start_qemu(machine, vm->unloaded_link, err) &&
           pages_restore(vm->qemu.monitor.peer, vm->memory, pages, err);
}

static bool vm_resume(struct machine *machine, struct error *err)
{
    struct vm *vm = machine->vm;
    if (vm->unloaded_link < 0)
        return qemu_set_running(&vm->qemu, true, err);
    bool woken = reload_memory(machine, err) && qemu_wake(&vm->qemu, machine->folder, err);
    if (woken)
        discard_unloaded(machine);
    else
        end_qemu(machine);
    return woken;
}

static bool save_unloaded_guest(struct machine *machine, const char *snapshot, struct error *err)
{
    AUTO_FREE char *devices = xasprintf("%s/" ORIGIN_DEVICES, machine->folder);
    bool saved = origin_copy(devices, snapshot, ORIGIN_DEVICES, err) &&
                 reload_memory(machine, err) &&
                 save_pages(machine->vm, machine->vm->origin, snapshot, err);
    end_qemu(machine);
    return saved;
}

static bool vm_save(struct machine *machine, const char *snapshot, struct error *err)
{
    struct vm *vm = machine->vm;
    bool saved = vm->unloaded_link >= 0 ? save_unloaded_guest(machine, snapshot, err)
                                        : qemu_save_devices(&vm->qemu, snapshot, err) &&
                                              save_pages(vm, vm->origin, snapshot, err);
    return saved && disk_save(vm->origin, machine->folder, snapshot, err) &&
           origin_share_base(vm->origin, snapshot, err) && manifest_write(machine, snapshot, err);
}

static void vm_release(struct machine *machine)
{
    struct vm *vm = STEAL(machine->vm);
    if (!vm)
        return;
    qemu_forget(&vm->qemu);
    fd_close(&vm->unloaded_link);
    fd_close(&vm->memory);
    free(vm->origin);
    free(vm);
}

#define VM_DRIVER(check_host)                                                           \
    {                                                                                   \
        .is_vm = true, .check = (check_host), .prepare = vm_prepare, .start = vm_start, \
        .pause = vm_pause, .resume = vm_resume, .unload = vm_unload, .save = vm_save,   \
        .release = vm_release,                                                          \
    }

const struct driver kvm_driver = VM_DRIVER(kvm_check);
const struct driver emulated_driver = VM_DRIVER(emulated_check);
