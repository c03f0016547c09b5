/* A thread that calls fdatasync() on request, so that an event loop never waits for the disk. */
#pragma once

#include "common/error.h"

struct syncer;

/* Borrows `fd`. */
struct syncer *syncer_new(int fd, struct error *err);
/* Waits for a sync in progress. Accepts NULL. */
void syncer_free(struct syncer *syncer);

void syncer_request(struct syncer *syncer);
/* The errno of the first sync that failed, or 0. The kernel reports lost writes only once, so no
 * later success makes up for it. */
int syncer_failure(struct syncer *syncer);
