#include "server/machine/qemu.h"

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "server/machine/jail.h"
#include "server/machine/size.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* The descriptors that QEMU inherits. */
#define LINK_FD "3"
#define MONITOR_FD "4"
#define MEMORY_FD "5"
#define FIRMWARE_FD "3"

/* A crash ends QEMU rather than leaving a dead guest running. The kernel's checks of its timers
 * fail falsely on a busy host, and would leave it with a clock that is slow to read. */
#define KERNEL_ARGUMENTS "console=ttyS0 quiet panic=-1 no_timer_check tsc=reliable"

enum {
    SAVE_POLL_US = 20000,
    SAVE_POLLS = 3000,
};

/* A command line in two halves, as lists of strings: what bubblewrap lets in, and QEMU's own. */
struct command {
    json_t *sandbox;
    json_t *qemu;
};

static void command_free(struct command *command)
{
    json_decref(command->sandbox);
    json_decref(command->qemu);
}

/* Adds arguments that are separated by spaces. */
PRINTF_LIKE(2, 3) static void add(json_t *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *line = json_vsprintf(format, arguments);
    va_end(arguments);

    AUTO_FREE char *words = xstrdup(json_string_value(line));
    for (char *rest = words, *word; (word = strsep(&rest, " "));)
        json_array_append_new(list, json_string(word));
}

static void add_verbatim(json_t *list, const char *argument)
{
    json_array_append_new(list, json_string_nocheck(argument));
}

/* Shows a file to QEMU as /vm/NAME, so that no path of the host needs quoting in an option. */
static void share(struct command *command, const char *how, const char *folder, const char *file,
                  const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    add_verbatim(command->sandbox, how);
    add_verbatim(command->sandbox, path);
    add(command->sandbox, "/vm/%s", name);
}

static void share_cached(struct command *command, const char *entry, const char *file,
                         const char *name)
{
    AUTO_FREE char *folder = cache_entry_path(entry);
    share(command, "--ro-bind", folder, file, name);
}

static struct command command_new(enum isolation level)
{
    struct command command = {json_array(), json_array()};
    add(command.sandbox, "bwrap --unshare-all --unshare-user --disable-userns --ro-bind /usr /usr");
    add(command.sandbox, "--symlink usr/lib /lib --symlink usr/lib64 /lib64");
    add(command.sandbox, "--proc /proc --dev /dev");
    add(command.qemu, QEMU_PROGRAM " -nodefaults -no-user-config -no-reboot -display none");
    add(command.qemu, "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,"
                      "resourcecontrol=deny");

    /* This is all that differs between the two levels. Clones share the state of their programs'
     * random generators, so the processor must have RDRAND. */
    if (level == ISOLATION_KVM) {
        add(command.sandbox, "--dev-bind /dev/kvm /dev/kvm");
        add(command.qemu, "-accel kvm -cpu host");
    } else {
        add(command.qemu, "-accel tcg,tb-size=256");
        add(command.qemu, "-cpu qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt");
    }
    return command;
}

static pid_t command_start(struct command *command, struct jail_spec spec, struct error *err)
{
    add(command->sandbox, "--remount-ro /dev --remount-ro / --");
    json_array_extend(command->sandbox, command->qemu);

    size_t count = json_array_size(command->sandbox);
    AUTO_FREE const char **argv = xcalloc(count + 1, sizeof *argv);
    for (size_t i = 0; i < count; i++)
        argv[i] = json_string_value(json_array_get(command->sandbox, i));
    spec.argv = argv;
    return jail_start(&spec, err);
}

static void add_disks(struct command *command, const json_t *layers)
{
    add(command->qemu, "-device virtio-blk-pci,drive=disk");

    size_t index;
    const json_t *layer;
    json_array_foreach(layers, index, layer) {
        const char *entry = json_string_value(layer);
        share_cached(command, entry, "root.erofs", entry);
        add(command->qemu, "-blockdev file,node-name=layer%zu,filename=/vm/%s,read-only=on", index,
            entry);
        add(command->qemu, "-device virtio-blk-pci,drive=layer%zu", index);
    }
}

/* All of a VM but where its memory and its writable disk come from. */
static const struct machine_size *command_for_vm(struct command *command, const json_t *description,
                                                 struct error *err)
{
    enum isolation level;
    const struct machine_size *size =
        machine_size_find(json_get_string(description, "size", NULL), err);
    if (!size || !isolation_parse(json_get_string(description, "isolation", ""), &level, err))
        return NULL;

    *command = command_new(level);
    add(command->qemu, "-machine q35,memory-backend=memory,sata=off,smbus=off,vmport=off,smm=off");
    add(command->qemu, "-smp %d -m %d", size->processors, size->memory_mib);

    const char *kernel = json_get_string(description, "kernel", "");
    share_cached(command, kernel, "vmlinuz", "vmlinuz");
    share_cached(command, kernel, "initramfs.cpio", "initramfs.cpio");
    add(command->qemu, "-kernel /vm/vmlinuz -initrd /vm/initramfs.cpio -append");
    add_verbatim(command->qemu, KERNEL_ARGUMENTS);

    add_disks(command, json_object_get(description, "layers"));
    add(command->qemu, "-chardev stdio,id=console,signal=off -serial chardev:console");
    add(command->qemu, "-chardev socket,id=link,fd=" LINK_FD);
    add(command->qemu, "-device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=link");
    add(command->qemu, "-chardev socket,id=monitor,fd=" MONITOR_FD " -mon monitor,mode=control");
    return size;
}

bool qemu_describe_hardware(const json_t *description, struct buffer *out, struct error *err)
{
    CLEANUP(command_free) struct command command = {0};
    if (!command_for_vm(&command, description, err))
        return false;
    json_write(out, command.qemu);
    return true;
}

static pid_t start_vm(struct command *command, const struct launch *launch, int memory,
                      struct qmp *monitor, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "cannot create QEMU's monitor");
        return -1;
    }
    monitor->fd = pair[0];
    AUTO_CLOSE int qemu_end = pair[1];
    struct jail_spec spec = {
        .fds = {-1, launch->output, launch->output, launch->link, qemu_end, memory},
        .fd_count = 6,
    };
    return command_start(command, spec, err);
}

/* Saved state leaves out the memory, which has a file of its own. */
static bool offer_state(struct qmp *monitor, int state, struct error *err)
{
    return qmp_run(monitor, "qmp_capabilities", NULL, -1, err) &&
           qmp_run(monitor, "migrate-set-capabilities",
                   json_pack("{s[{ss sb}]}", "capabilities", "capability", "x-ignore-shared",
                             "state", true),
                   -1, err) &&
           qmp_run(monitor, "getfd", json_pack("{ss}", "fdname", "state"), state, err);
}

pid_t qemu_boot(const struct launch *launch, struct qmp *monitor, struct error *err)
{
    CLEANUP(command_free) struct command command = {0};
    const struct machine_size *size = command_for_vm(&command, launch->description, err);
    if (!size)
        return -1;

    share(&command, "--bind", launch->folder, QEMU_MEMORY_FILE, "memory");
    share(&command, "--bind", launch->folder, QEMU_DISK_FILE, "disk");
    add(command.qemu, "-object memory-backend-file,id=memory,size=%dM,mem-path=/vm/memory,share=on",
        size->memory_mib);
    add(command.qemu, "-blockdev file,node-name=disk,filename=/vm/disk,cache.no-flush=on");
    return start_vm(&command, launch, -1, monitor, err);
}

bool qemu_save(struct qmp *monitor, int state, struct error *err)
{
    /* Saved while it runs, a guest runs on by itself when it is restored. */
    if (!offer_state(monitor, state, err) ||
        !qmp_run(monitor, "migrate", json_pack("{ss}", "uri", "fd:state"), -1, err))
        return false;

    for (int i = 0; i < SAVE_POLLS; i++) {
        json_auto_t *progress = qmp_call(monitor, "query-migrate", NULL, -1, err);
        const char *status = json_get_string(progress, "status", "");
        if (!progress || text_equal(status, "completed"))
            return progress != NULL;
        if (text_equal(status, "failed"))
            return error_set(err, ERROR_GUEST_FAILED, "QEMU cannot save the guest: %s",
                             json_get_string(progress, "error-desc", "no reason given"));
        usleep(SAVE_POLL_US);
    }
    return error_set(err, ERROR_TIMEOUT, "QEMU did not finish saving the guest");
}

static bool restore(struct qmp *monitor, const char *template, struct error *err)
{
    AUTO_FREE char *name = xasprintf("%s/" QEMU_STATE_FILE, template);
    AUTO_FREE char *path = cache_entry_path(name);
    AUTO_CLOSE int state = open(path, O_RDONLY | O_CLOEXEC);
    if (state < 0)
        return error_errno(err, "cannot open %s", path);
    return offer_state(monitor, state, err) &&
           qmp_run(monitor, "migrate-incoming", json_pack("{ss}", "uri", "fd:state"), -1, err);
}

pid_t qemu_clone(const struct launch *launch, struct error *err)
{
    CLEANUP(command_free) struct command command = {0};
    const struct machine_size *size = command_for_vm(&command, launch->description, err);
    if (!size)
        return -1;
    AUTO_CLOSE int memory =
        open(json_get_string(launch->description, "memory", ""), O_RDONLY | O_CLOEXEC);
    if (memory < 0) {
        error_errno(err, "cannot open the template's memory in the process that prepared it");
        return -1;
    }

    const char *template = json_get_string(launch->description, "template", "");
    share_cached(&command, template, QEMU_DISK_FILE, "base");
    share(&command, "--bind", launch->folder, QEMU_OVERLAY_FILE, "disk");
    add(command.qemu,
        "-object memory-backend-file,id=memory,size=%dM,mem-path=/proc/self/fd/" MEMORY_FD
        ",share=off",
        size->memory_mib);
    add(command.qemu, "-blockdev file,node-name=base,filename=/vm/base,read-only=on");
    add(command.qemu, "-blockdev qcow2,node-name=disk,backing=base,cache.no-flush=on,"
                      "file.driver=file,file.filename=/vm/disk");
    add(command.qemu, "-incoming defer");

    AUTO_QMP struct qmp monitor = {.fd = -1};
    pid_t pid = start_vm(&command, launch, memory, &monitor, err);
    if (pid > 0 && !restore(&monitor, template, err)) {
        jail_kill(pid);
        return -1;
    }
    return pid;
}

pid_t qemu_run_firmware(enum isolation level, int firmware, int output, struct error *err)
{
    CLEANUP(command_free) struct command command = command_new(level);
    add(command.qemu, "-machine q35 -m 16 -bios /proc/self/fd/" FIRMWARE_FD);
    add(command.qemu, "-device isa-debug-exit,iobase=0xf4");
    return command_start(
        &command, (struct jail_spec){.fds = {-1, output, output, firmware}, .fd_count = 4}, err);
}
