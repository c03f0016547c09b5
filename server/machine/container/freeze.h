/* All the processes of a jail, stopped. A rootless container has no cgroup to freeze, so they get
 * signals: parents stop before their children and go on after them, so that no shell sees a job
 * stop. A process that was stopped already stays so afterwards. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

struct freeze;

/* Returns once none of them runs. After a failure they all go on. */
struct freeze *freeze_begin(pid_t jail, struct error *err);
/* Lets them go on, and frees it. */
void freeze_end(struct freeze *freeze);
/* For a jail that has been killed. Accepts NULL. */
void freeze_free(struct freeze *freeze);
