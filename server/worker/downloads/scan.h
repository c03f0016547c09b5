/* The worker's end of the scanner's socket. One file is scanned at a time. */
#pragma once

#include "common/error.h"
#include "server/protocol/scan.h"

#include <uv.h>

typedef void scan_done_fn(void *owner, enum scan_answer answer, const char *detail);

/* Takes over `socket`. */
struct scan *scan_new(uv_loop_t *loop, int socket, scan_done_fn *done, void *owner);
void scan_free(struct scan *scan);
/* If this succeeds, `done` follows once, from the loop. `fd` stays the caller's. */
bool scan_start(struct scan *scan, int fd, struct error *err);
