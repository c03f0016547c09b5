/* The system calls that a worker may make. Any other fails with ENOSYS. */
#pragma once

#include "common/error.h"

bool syscalls_restrict(struct error *err);
