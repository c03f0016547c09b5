#include "server/machine/qemu.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "server/machine/cache.h"
#include "server/machine/disk.h"
#include "server/machine/origin.h"
#include "server/machine/sandbox.h"
#include "server/machine/tsc.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* The descriptors that QEMU inherits. */
enum {
    FIRMWARE_FD = 3,
    LINK_FD = 3,
    MONITOR_FD,
    DEVICES_FD,
    INCOMING_FD, /* the same file, which QEMU closes once it has read it */
    MEMORY_FD,
};

#define DEVICES_MAX (64 * MIB)

/* A crash ends QEMU rather than leaving a dead guest running. The kernel's checks of its timers
 * fail falsely on a busy host, and would leave it with a clock that is slow to read. */
#define KERNEL_ARGUMENTS "console=ttyS0 quiet panic=-1 no_timer_check tsc=reliable"

static struct sandbox sandbox_for_qemu(enum isolation level)
{
    struct sandbox sandbox = sandbox_new();
    json_t *qemu = sandbox.command;
    sandbox_add(qemu, QEMU_PROGRAM " -nodefaults -no-user-config -no-reboot -display none");
    sandbox_add(qemu, "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,"
                      "resourcecontrol=deny");

    /* This is all that differs between the two levels. Clones share the state of their programs'
     * random generators, so the processor must have RDRAND. */
    if (level == ISOLATION_KVM) {
        sandbox_add(sandbox.walls, "--dev-bind /dev/kvm /dev/kvm");
        sandbox_add(qemu, "-accel kvm -cpu host");
    } else {
        sandbox_add(qemu, "-accel tcg,tb-size=256");
        sandbox_add(qemu, "-cpu qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt");
    }
    return sandbox;
}

/* All of a VM but where its memory and its writable disk come from. Snapshots depend on it: a
 * change that the guest can see needs a new version of their manifest. */
static struct sandbox sandbox_for_vm(const struct qemu_order *order)
{
    struct sandbox sandbox = sandbox_for_qemu(order->level);
    json_t *qemu = sandbox.command;
    sandbox_add(qemu, "-machine %s,memory-backend=memory,sata=off,smbus=off,vmport=off,smm=off",
                order->machine_type);
    /* Device state on its own has neither of these sections. */
    sandbox_add(qemu, "-machine suppress-vmdesc=on -global migration.send-configuration=off");
    sandbox_add(qemu, "-smp %d -m %d", order->size->processors, order->size->memory_mib);

    /* The guest grows its file system to the size that it reads here. */
    sandbox_add(qemu, "-device virtio-blk-pci,drive=disk,serial=%" PRIu64, order->disk_mib);
    for (size_t i = 0, count = order->origin ? origin_count_layers(order->origin) : 0; i < count;
         i++) {
        AUTO_FREE char *layer = xasprintf(ORIGIN_LAYER, i);
        sandbox_show(&sandbox, order->origin, layer, false);
        sandbox_add(qemu, "-blockdev file,node-name=layer%zu,filename=/vm/%s,read-only=on", i,
                    layer);
        sandbox_add(qemu, "-device virtio-blk-pci,drive=layer%zu", i);
    }

    sandbox_add(qemu, "-chardev stdio,id=console,signal=off -serial chardev:console");
    sandbox_add(qemu, "-chardev socket,id=link,fd=%d", LINK_FD);
    sandbox_add(qemu, "-device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=link");
    sandbox_add(qemu, "-chardev socket,id=monitor,fd=%d -mon monitor,mode=control", MONITOR_FD);
    return sandbox;
}

void qemu_describe_hardware(const struct qemu_order *order, struct buffer *out)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_for_vm(order);
    json_write(out, sandbox.command);
    buffer_append_text(out, KERNEL_ARGUMENTS);
}

static bool start_vm(struct qemu *qemu, struct sandbox *sandbox, const struct qemu_order *order,
                     int memory, struct error *err)
{
    AUTO_CLOSE int monitor = qmp_open(&qemu->monitor, err);
    if (monitor < 0)
        return false;
    qemu->devices = memfd_create("devices", MFD_CLOEXEC);
    if (qemu->devices < 0)
        return error_errno(err, "cannot start QEMU");

    struct jail_spec spec = {
        .fds = {-1, order->output, order->output, order->link, monitor, qemu->devices,
                qemu->devices, memory},
        .fd_count = MEMORY_FD + 1,
        .cgroup = order->cgroup,
    };
    pid_t jail = sandbox_start(sandbox, spec, err);
    if (jail < 0)
        return false;
    qemu->jail = jail;
    fd_close(&monitor);
    return qmp_run(&qemu->monitor, "qmp_capabilities", NULL, err);
}

bool qemu_boot(struct qemu *qemu, const struct qemu_order *order, const char *kernel,
               struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_for_vm(order);
    AUTO_FREE char *folder = cache_entry_path(kernel);
    sandbox_show(&sandbox, folder, "vmlinuz", false);
    sandbox_show(&sandbox, folder, "initramfs.cpio", false);
    sandbox_add(sandbox.command, "-kernel /vm/vmlinuz -initrd /vm/initramfs.cpio -append");
    /* The kernel's own measurement goes wrong on a busy host, and every clone's clock with it.
     * Under KVM it is told the rate. */
    AUTO_FREE char *arguments =
        order->level == ISOLATION_KVM
            ? xstrdup(KERNEL_ARGUMENTS)
            : xasprintf(KERNEL_ARGUMENTS " tsc_early_khz=%" PRIu64, tsc_measure_khz());
    sandbox_add_verbatim(sandbox.command, arguments);

    sandbox_show(&sandbox, order->origin, ORIGIN_BASE_MEMORY, true);
    sandbox_show(&sandbox, order->origin, ORIGIN_BASE_DISK, true);
    sandbox_add(sandbox.command,
                "-object memory-backend-file,id=memory,size=%dM,share=on,"
                "mem-path=/vm/" ORIGIN_BASE_MEMORY,
                order->size->memory_mib);
    sandbox_add(sandbox.command,
                "-blockdev file,node-name=disk,cache.no-flush=on,filename=/vm/" ORIGIN_BASE_DISK);
    return start_vm(qemu, &sandbox, order, -1, err);
}

bool qemu_clone(struct qemu *qemu, const struct qemu_order *order, int memory, const char *folder,
                struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_for_vm(order);
    sandbox_add(sandbox.command,
                "-incoming defer -object memory-backend-file,id=memory,size=%dM,share=off,"
                "mem-path=/proc/self/fd/%d",
                order->size->memory_mib, MEMORY_FD);

    sandbox_show(&sandbox, order->origin, ORIGIN_BASE_DISK, false);
    sandbox_add(sandbox.command,
                "-blockdev file,node-name=base,read-only=on,filename=/vm/" ORIGIN_BASE_DISK);
    bool stacked = origin_has(order->origin, ORIGIN_DISK);
    if (stacked) {
        sandbox_show(&sandbox, order->origin, ORIGIN_DISK, false);
        sandbox_add(sandbox.command, "-blockdev qcow2,node-name=saved,backing=base,read-only=on,"
                                     "file.driver=file,file.filename=/vm/" ORIGIN_DISK);
    }
    sandbox_show(&sandbox, folder, DISK_OVERLAY, true);
    sandbox_add(sandbox.command,
                "-blockdev qcow2,node-name=disk,backing=%s,cache.no-flush=on,"
                "file.driver=file,file.filename=/vm/" DISK_OVERLAY,
                stacked ? "saved" : "base");
    return start_vm(qemu, &sandbox, order, memory, err);
}

void qemu_forget(struct qemu *qemu)
{
    qmp_close(&qemu->monitor);
    fd_close(&qemu->devices);
    *qemu = QEMU_NONE;
}

bool qemu_set_running(struct qemu *qemu, bool running, struct error *err)
{
    return qmp_run(&qemu->monitor, running ? "cont" : "stop", NULL, err);
}

/* The command is named for its first user, and works with any accelerator. It is QEMU's
 * only way to leave out memory that is mapped privately. */
bool qemu_save_devices(struct qemu *qemu, const char *folder, struct error *err)
{
    AUTO_FREE char *theirs = xasprintf("/proc/self/fd/%d", DEVICES_FD);
    AUTO_FREE char *ours = xasprintf("/proc/self/fd/%d", qemu->devices);
    AUTO_BUFFER struct buffer state = {0};
    if (!qmp_run(&qemu->monitor, "xen-save-devices-state",
                 json_pack("{ss sb}", "filename", theirs, "live", false), err) ||
        !file_read(AT_FDCWD, ours, DEVICES_MAX, &state, err))
        return false;
    AUTO_CLOSE int file = origin_open(folder, ORIGIN_DEVICES, O_WRONLY | O_CREAT | O_TRUNC, err);
    return file >= 0 && (file_write_all(file, state.data, state.length) ||
                         error_errno(err, "cannot save the guest's devices"));
}

bool qemu_wake(struct qemu *qemu, const char *folder, struct error *err)
{
    AUTO_FREE char *uri = xasprintf("fd:%d", INCOMING_FD);
    AUTO_FREE char *path = xasprintf("%s/" ORIGIN_DEVICES, folder);
    AUTO_BUFFER struct buffer state = {0};
    if (!file_read(AT_FDCWD, path, DEVICES_MAX, &state, err))
        return false;
    if (pwrite(qemu->devices, state.data, state.length, 0) != (ssize_t)state.length)
        return error_errno(err, "cannot pass on %s", path);

    /* The state says that the guest runs, so it does once that is loaded. */
    if (qmp_run(&qemu->monitor, "migrate-incoming", json_pack("{ss}", "uri", uri), err) &&
        qmp_await(&qemu->monitor, "RESUME", err))
        return true;
    if (err->code != ERROR_TIMEOUT)
        error_set(err, ERROR_UNSUPPORTED, "this QEMU cannot resume the saved guest");
    return false;
}

int qemu_take_link(const struct qemu *qemu, struct error *err)
{
    AUTO_CLOSE int process = pidfd_open(qemu->monitor.peer, 0);
    int link = process < 0 ? -1 : pidfd_getfd(process, LINK_FD, 0);
    if (link < 0)
        error_errno(err, "cannot take the link from QEMU");
    return link;
}

pid_t qemu_run_firmware(enum isolation level, int firmware, int output, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = sandbox_for_qemu(level);
    sandbox_add(sandbox.command, "-machine q35 -m 16 -bios /proc/self/fd/%d", FIRMWARE_FD);
    sandbox_add(sandbox.command, "-device isa-debug-exit,iobase=0xf4");
    return sandbox_start(
        &sandbox, (struct jail_spec){.fds = {-1, output, output, firmware}, .fd_count = 4}, err);
}

json_t *qemu_machine_types(struct error *err)
{
    AUTO_BUFFER struct buffer help = {0};
    if (!jail_run((const char *[]){QEMU_PROGRAM, "-machine", "help", NULL}, false, &help, err))
        return NULL;
    json_t *types = json_array();
    for (const char *line = buffer_text(&help); (line = strstr(line, "\npc-q35-"));) {
        line++;
        json_array_append_new(types, json_stringn(line, strcspn(line, " \n")));
    }
    return types;
}
