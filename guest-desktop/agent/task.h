/* Work that may block, run on libuv's threads with the permissions of an account. */
#pragma once

#include "guest-desktop/agent/account.h"

#include <uv.h>

/* `done` is called on the loop. The owner must live until then. */
void task_run(uv_loop_t *loop, const struct account *account, void (*work)(void *owner),
              void (*done)(void *owner), void *owner);
