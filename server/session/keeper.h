/* A session's keeper: the process that starts its machine and its worker, runs the worker's
 * errands, and cleans up. It outlives the server and reads nothing from the guest, so it needs no
 * jail. */
#pragma once

#include "common/json.h"

#include <sys/types.h>

/* It saves its machine to the folder `saved`, by way of one with this suffix. */
#define KEEPER_PARTIAL_SUFFIX ".partial"

/* Borrows `order`: {id, folder, saved, key, image?, scanner?}. With no image it restores the
 * machine that is in the folder. The worker will accept on `listener`. */
pid_t keeper_spawn(const json_t *order, int listener, struct error *err);
/* `deskbox keeper`, which is what keeper_spawn() runs. SIGTERM kills the worker. */
int keeper_main(int argc, char **argv);
