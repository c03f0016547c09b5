/* QEMU in a bubblewrap sandbox, with no network and no files but those of one VM. A template and
 * its clones get the same hardware from here, as saved device state requires. */
#pragma once

#include "server/machine/driver.h"
#include "server/machine/qmp.h"

#define QEMU_PROGRAM "qemu-system-x86_64"

/* The files of a template. A clone's folder has its own copy of the last one. */
#define QEMU_MEMORY_FILE "memory"
#define QEMU_STATE_FILE "state"
#define QEMU_DISK_FILE "disk.raw"
#define QEMU_OVERLAY_FILE "disk.qcow2"

/* Boots the guest that is to become a template, on the memory and disk files in its folder. */
pid_t qemu_boot(const struct launch *launch, struct qmp *monitor, struct error *err);
/* Writes the device state of a guest from qemu_boot(), which stops for good. */
bool qemu_save(struct qmp *monitor, int state, struct error *err);
/* Resumes the description's template, copy-on-write over its memory and its disk. */
pid_t qemu_clone(const struct launch *launch, struct error *err);

/* Runs `firmware` alone on a bare machine, whose exit status it can set through port 0xf4. */
pid_t qemu_run_firmware(enum isolation level, int firmware, int output, struct error *err);

/* The arguments that shape the VM's hardware, for naming a template. */
bool qemu_describe_hardware(const json_t *description, struct buffer *out, struct error *err);
