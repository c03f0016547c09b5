/* The isolation levels. Each has a driver, which server/machine/machine.c lists. */
#pragma once

#include "common/error.h"

enum isolation {
    ISOLATION_KVM,
    ISOLATION_EMULATED,
    ISOLATION_CONTAINER,
    ISOLATION_COUNT,
};

/* By level, and then NULL. The second is for the choices of a field. */
extern const char *const ISOLATION_NAMES[];
#define ISOLATION_CHOICES "kvm, emulated, container"

/* Takes any letter case. The error is an ERROR_BAD_REQUEST that lists the levels. */
bool isolation_parse(const char *name, enum isolation *level, struct error *err);
/* Only a VM can be saved, so only a VM has snapshots and forks. */
bool isolation_is_vm(enum isolation level);
