/* One QEMU process, which runs under bubblewrap and sees only the files of its VM. */
#pragma once

#include "server/machine/qemu/disk.h"
#include "server/machine/qemu/hardware.h"
#include "server/machine/qemu/pages.h"
#include "server/machine/qemu/qmp.h"

#define QEMU_PROGRAM "qemu-system-x86_64"

/* What a QEMU is started with. All of it is borrowed. */
struct qemu_order {
    struct hardware hardware;
    uint64_t disk_mib;
    const char *origin;
    const char *cgroup; /* or NULL */
    int link;           /* the guest's end */
    int output;         /* for whatever QEMU and its guest print */
};

struct qemu {
    pid_t jail;
    struct qmp monitor;         /* whose `peer` is QEMU itself */
    int saved_devices;          /* the file to which it writes its devices' state */
    int incoming;               /* the socket from which a clone reads that */
    struct guest_memory memory; /* a clone's */
};

#define QEMU_NONE ((struct qemu){.monitor.fd = -1, .saved_devices = -1, .incoming = -1})

/* Boots the guest that is to become the template `origin`, on its base memory and disk. `kernel` is
 * an entry of the cache. */
bool qemu_boot(struct qemu *qemu, const struct qemu_order *order, const char *kernel,
               struct error *err);
/* Starts a QEMU that has yet to run. It is copy-on-write over the origin's memory, whose `map`
 * comes from pages_load(), and over its disks. `saved` is NULL for a template's clone. */
bool qemu_clone(struct qemu *qemu, const struct qemu_order *order, int map,
                const struct disk *saved, const struct disk *overlay, struct error *err);
/* Starts a QEMU that has yet to run, on a bare machine whose exit status `firmware` can set through
 * port 0xf4. */
bool qemu_start_firmware(struct qemu *qemu, enum isolation level, int firmware, int output,
                         struct error *err);
/* Starts a QEMU with no machine, which can only answer questions. */
bool qemu_start_empty(struct qemu *qemu, enum isolation level, int output, struct error *err);
/* Closes what is open of a QEMU. Its jail is the caller's to kill. */
void qemu_close(struct qemu *qemu);

bool qemu_set_running(struct qemu *qemu, bool running, struct error *err);
/* The largest ORIGIN_DEVICES, the file that holds a stopped guest's state except memory and
 * disks. */
#define QEMU_DEVICES_MAX ((size_t)64 * 1024 * 1024)
/* Writes ORIGIN_DEVICES in `folder`. `key` is as in saved_file.h. */
bool qemu_save_devices(struct qemu *qemu, const char *folder, const char *key, struct error *err);
/* Loads ORIGIN_DEVICES from `folder` into a clone, and returns once the guest runs. */
bool qemu_load_devices(struct qemu *qemu, const char *folder, const char *key, struct error *err);
/* A copy of the descriptor that QEMU has of the link. */
int qemu_take_link(const struct qemu *qemu, struct error *err);

/* The arguments that shape the VM's hardware, for naming a template. */
void qemu_describe_hardware(const struct qemu_order *order, struct buffer *out);
