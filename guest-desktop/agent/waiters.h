/* Calls that wait for the same thing. One that the host cancels leaves by itself. */
#pragma once

#include "common/link.h"
#include "common/list.h"

TAILQ_HEAD(waiters, waiter);

void waiters_add(struct waiters *waiters, struct stream *stream);
/* Closes them all with `result`, which is stolen and may be NULL. */
void waiters_close(struct waiters *waiters, json_t *result);
void waiters_fail(struct waiters *waiters, const struct error *err);
