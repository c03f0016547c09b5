/* A session's supervisor: the process that starts its machine and its worker, carries out the
 * worker's requests, and cleans up. It outlives the daemon. It is not confined, and so it never
 * reads the guest's link. */
#pragma once

#include "common/json.h"

#include <sys/types.h>

/* It saves its machine to the folder `saved`, by way of one with this suffix. */
#define SUPERVISOR_PARTIAL_SUFFIX ".partial"

struct supervisor_order {
    const char *session, *folder, *saved;
    const char *key;     /* which seals what the machine saves */
    json_t *image;       /* its description; NULL restores the machine that is in the folder */
    const char *scanner; /* a command, or NULL */
    int listener;        /* on which the worker will accept */
    int worker_program;  /* from supervisor_open_worker() */
};

/* Opens the worker's program: the one beside this program, or else the installed one. A daemon that
 * holds it open starts workers of its own version, even after an upgrade has replaced the file. */
int supervisor_open_worker(struct error *err);
/* Borrows the order. Returns -1 on failure. */
pid_t supervisor_spawn(const struct supervisor_order *order, struct error *err);
/* `deskbox supervisor`, which is what supervisor_spawn() runs. SIGTERM kills the worker. */
int supervisor_main(int argc, char **argv);
