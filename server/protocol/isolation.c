#include "server/protocol/isolation.h"

#include <strings.h>

const char *const ISOLATION_NAMES[ISOLATION_COUNT + 1] = {[ISOLATION_KVM] = "kvm",
                                                          [ISOLATION_EMULATED] = "emulated",
                                                          [ISOLATION_CONTAINER] = "container"};

bool isolation_parse(const char *name, enum isolation *level, struct error *err)
{
    for (*level = 0; *level < ISOLATION_COUNT; ++*level)
        if (strcasecmp(name, ISOLATION_NAMES[*level]) == 0)
            return true;
    return error_set(err, ERROR_BAD_REQUEST,
                     "unknown isolation level \"%.40s\"; use kvm, emulated or container", name);
}

bool isolation_is_vm(enum isolation level)
{
    return level == ISOLATION_KVM || level == ISOLATION_EMULATED;
}
