/* The files that the guest sends from Chromium's spool, joined with what CDP said about them. The
 * two come on different streams, in either order. */
#pragma once

#include "server/worker/downloads/internal.h"

struct spool *spool_new(void);
void spool_free(struct spool *spool);
