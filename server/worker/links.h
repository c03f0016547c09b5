/* A worker's links to the daemon and to its guest, and the streams that each may open. */
#pragma once

#include "server/worker/worker.h"

/* Takes over `link`, and drops the one that the worker had. */
void links_connect_guest(struct worker *worker, int link);
/* Accepts one daemon at a time, and runs the loop until the session has ended. */
void links_serve(struct worker *worker);
