/* A blocking client of QEMU's monitor. */
#pragma once

#include "common/json.h"

#include <sys/types.h>

struct qmp {
    int fd;
    struct buffer input;
    pid_t peer; /* as the kernel names it, once it has answered */
};

/* Returns the descriptor to give to QEMU. */
int qmp_open(struct qmp *qmp, struct error *err);
void qmp_close(struct qmp *qmp);

/* Runs a command and returns its result. Steals `arguments`, which may be NULL. */
json_t *qmp_query(struct qmp *qmp, const char *command, json_t *arguments, struct error *err);
/* The same for a command whose result says nothing. */
bool qmp_run(struct qmp *qmp, const char *command, json_t *arguments, struct error *err);
/* Waits for an event that follows the last command's answer. */
bool qmp_await(struct qmp *qmp, const char *event, struct error *err);
