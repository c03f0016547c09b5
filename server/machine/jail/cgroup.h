/* Limits on machines, where the host delegates a subtree of cgroup v2 to the server. The server and
 * its supervisors live in the leaf `server` of that subtree, and each machine in a leaf beside it.
 */
#pragma once

#include "common/error.h"

#include <sys/types.h>

struct cgroup_limits {
    uint64_t memory_mib;
    int processor_percent;
    int tasks;
};

/* The folder of the subtree that this process would have been delegated, to be freed. */
char *cgroup_own_subtree(void);
/* Is it delegated, with every controller that limits need? If not, the error says what to do. */
bool cgroup_check(const char *subtree, struct error *err);
/* Moves this process to its leaf, turns the controllers on, and limits the machines that exist. */
bool cgroup_enable(const char *subtree, struct error *err);
bool cgroup_is_enabled(const char *subtree);

/* Creates a leaf for the machine whose folder is `machine`, and returns its path, to be freed. */
char *cgroup_create(const char *subtree, const char *machine, const struct cgroup_limits *limits,
                    struct error *err);
bool cgroup_join(const char *cgroup, pid_t pid, struct error *err);
/* Removes the leaf of a machine whose processes are gone, if it has one. */
void cgroup_remove(const char *machine);
