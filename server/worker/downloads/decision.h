/* What becomes of a download once it has arrived: it is scanned, then held, released or rejected,
 * and the owner is told. */
#pragma once

#include "server/worker/downloads/internal.h"
#include "server/worker/downloads/scan.h"

/* Takes the next step, if there is one. It runs the owner's callbacks, so call it only from the
 * loop. */
void download_advance(struct download *download);
/* For a download that is held. */
bool download_reject(struct download *download, json_t *actor, const char *note, struct error *err);
void downloads_on_scanned(void *owner, enum scan_answer answer, const char *detail);
