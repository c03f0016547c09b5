/* QEMU in a sandbox, with the files of one VM. A template and all that descends from it get the
 * same hardware from here, as saved device state requires. */
#pragma once

#include "server/machine/machine.h"
#include "server/machine/qmp.h"
#include "server/machine/size.h"

#define QEMU_PROGRAM "qemu-system-x86_64"

/* What a QEMU is started with. All of it is borrowed. */
struct qemu_order {
    enum isolation level;
    const struct machine_size *size;
    const char *machine_type;
    uint64_t disk_mib;
    const char *origin;
    const char *cgroup; /* or NULL */
    int link;           /* the guest's end */
    int output;         /* for whatever QEMU and its guest print */
};

struct qemu {
    pid_t jail;
    struct qmp monitor; /* whose `peer` is QEMU itself */
    int devices;        /* the file through which device state comes and goes */
};

#define QEMU_NONE ((struct qemu){.monitor.fd = -1, .devices = -1})

/* Boots the guest that is to become the template `origin`, on its base memory and disk. `kernel` is
 * an entry of the cache. */
bool qemu_boot(struct qemu *qemu, const struct qemu_order *order, const char *kernel,
               struct error *err);
/* Starts a QEMU that has yet to run, copy-on-write over `memory` and over the origin's disk, with
 * the overlay in `folder`. */
bool qemu_clone(struct qemu *qemu, const struct qemu_order *order, int memory, const char *folder,
                struct error *err);
/* Closes what is open of a QEMU. Its jail is the caller's to kill. */
void qemu_forget(struct qemu *qemu);

bool qemu_set_running(struct qemu *qemu, bool running, struct error *err);
/* Writes the state of all of a stopped guest but its memory and disks to ORIGIN_DEVICES. */
bool qemu_save_devices(struct qemu *qemu, const char *folder, struct error *err);
/* Gives a clone the state that was saved so, and returns once it runs. */
bool qemu_wake(struct qemu *qemu, const char *folder, struct error *err);
/* A copy of the descriptor that QEMU has of the link. */
int qemu_take_link(const struct qemu *qemu, struct error *err);

/* Runs `firmware` alone on a bare machine, whose exit status it can set through port 0xf4. */
pid_t qemu_run_firmware(enum isolation level, int firmware, int output, struct error *err);

/* The versions of the q35 machine that the installed QEMU has, the newest first. */
json_t *qemu_machine_types(struct error *err);
/* The arguments that shape the VM's hardware, for naming a template. */
void qemu_describe_hardware(const struct qemu_order *order, struct buffer *out);
