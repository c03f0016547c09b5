/* The processor and the devices that a guest sees, as QEMU's arguments. A template and all that
 * descends from it must get the same ones, as saved device state requires. */
#pragma once

#include "common/json.h"
#include "server/machine/jail/bubblewrap.h"
#include "server/protocol/isolation.h"

/* Raise this with any change that a guest can see, and keep the earlier hardware for its snapshots.
 */
#define HARDWARE_VERSION 2

struct hardware {
    int version;
    enum isolation level;
    const struct machine_size *size;
    const char *machine_type;
};

/* From an image's description, which it borrows from. */
bool hardware_read(struct hardware *hardware, const json_t *description, struct error *err);

/* The accelerator and the processor model are all that differs between the two levels. */
void hardware_add_accelerator(struct bubblewrap *bubblewrap, enum isolation level, int version);
void hardware_add_processor(struct bubblewrap *bubblewrap, enum isolation level, int version);
/* The features of the host's processor that are hidden from a guest, as QEMU's properties. */
json_t *hardware_hidden_features(void);
/* Adds the rest of the machine. The caller defines what it refers to: the memory
 * backend `memory`, the block nodes `disk` and `layer0` onwards, and the character devices
 * `console` and `link`. */
void hardware_add_machine(struct bubblewrap *bubblewrap, const struct hardware *hardware,
                          uint64_t disk_mib, size_t layers);
