/* What an isolation level provides. machine.c does the part that all levels share. */
#pragma once

#include "server/machine/cache.h"
#include "server/machine/machine.h"

struct machine_image {
    /* {"isolation", "size", "layers"}, and for a VM "kernel", "template" and "memory" */
    json_t *description;
    struct cache_holds holds;
    int memory; /* a VM's sealed RAM, or -1 */
};

/* One machine that is about to start. The driver borrows all of it. */
struct launch {
    const json_t *description;
    const char *folder;
    int link;   /* the guest's end */
    int output; /* for whatever the machine and its guest print */
};

struct driver {
    bool is_vm;
    bool (*check)(struct error *err);
    /* Adds to an image whose layers are built. May be NULL. */
    bool (*prepare)(struct machine_image *image, const char *ca_pem, struct error *err);
    /* Returns the pid of a jail. */
    pid_t (*start)(const struct launch *launch, struct error *err);
};

extern const struct driver kvm_driver, emulated_driver, container_driver;
