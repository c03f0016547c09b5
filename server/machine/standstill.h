/* All the processes of a jail, stopped. A rootless container has no cgroup to freeze, so they get
 * signals: parents stop before their children and go on after them, so that no shell sees a job
 * stop. A process that was stopped already stays so afterwards. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

struct standstill;

/* Returns once none of them runs. After a failure they all go on. */
struct standstill *standstill_begin(pid_t jail, struct error *err);
/* Lets them go on, and frees it. */
void standstill_end(struct standstill *standstill);
/* For a jail that has been killed. Accepts NULL. */
void standstill_free(struct standstill *standstill);
