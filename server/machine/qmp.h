/* A blocking client of QEMU's monitor. It is used only while a machine starts or is saved. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct qmp {
    int fd;
    struct buffer input;
};

#define AUTO_QMP CLEANUP(qmp_close)

void qmp_close(struct qmp *qmp);

/* Returns the command's result. Steals `arguments`, which may be NULL. `fd` goes along with the
 * command unless it is -1. */
json_t *qmp_call(struct qmp *qmp, const char *command, json_t *arguments, int fd,
                 struct error *err);
/* Like qmp_call(), for a command whose result says nothing. */
bool qmp_run(struct qmp *qmp, const char *command, json_t *arguments, int fd, struct error *err);
