/* A jail is a program that runs as process 1 of its own user, mount and pid namespaces. Whatever it
 * starts or mounts ends with it, and it ends with the thread that started it. Containers, QEMU and
 * image builds all begin here, and each narrows its jail further. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <sys/types.h>

/* A guest's users are 0 to JAIL_GUEST_IDS - 1. In a jail that has them, our own id follows. */
#define JAIL_GUEST_IDS 65536
#define JAIL_DESCRIPTORS 12
#define JAIL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct jail_spec {
    const char *const *argv; /* argv[0] is looked up in JAIL_PATH */
    const char *const *envp; /* NULL for JAIL_PATH alone */
    /* What becomes descriptor 0, 1, 2 and so on. Nothing else is inherited; -1 is /dev/null. */
    int fds[JAIL_DESCRIPTORS];
    int fd_count;
    /* Run as root of this user's subordinate ids, rather than as this user. */
    bool guest_ids;
    const char *cgroup; /* the folder of one to join, or NULL */
    /* Runs in the jail before the program, so only system calls are safe. Returns NULL, or what
     * it could not do, with errno set. */
    const char *(*set_up)(const void *context);
    const void *context;
};

/* Returns the jail's pid once the program runs. */
pid_t jail_start(const struct jail_spec *spec, struct error *err);
/* Returns the exit status as a shell reports it. After `timeout_ms` (-1 for never) the jail is
 * killed, and -1 is returned. Either way none of its processes is left. */
int jail_wait(pid_t pid, int timeout_ms);
/* Like jail_wait(), it does nothing with the -1 of a failed start. */
void jail_kill(pid_t pid);
/* Starts and waits. An exit status other than 0 is an error that quotes the program's output. */
bool jail_run(const char *const *argv, bool guest_ids, struct buffer *output, struct error *err);

/* The path of a program in JAIL_PATH, to be freed, or an ERROR_UNSUPPORTED. */
char *jail_find_program(const char *name, struct error *err);
