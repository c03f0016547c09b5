/* The worker's end of the scanner's socket. One file is scanned at a time.
 *
 * A request is one byte and the file's descriptor. The answer is one byte, an `enum scan_answer`,
 * then the first line that the command printed, or what went wrong. */
#pragma once

#include "common/error.h"

#include <uv.h>

#define SCAN_DETAIL_MAX 200

enum scan_answer {
    SCAN_ANSWER_CLEAN = 'c',
    SCAN_ANSWER_INFECTED = 'i',
    SCAN_ANSWER_FAILED = 'f',
};

typedef void scan_done_fn(void *owner, enum scan_answer answer, const char *detail);

/* Takes over `socket`. */
struct scan *scan_new(uv_loop_t *loop, int socket, scan_done_fn *done, void *owner);
void scan_free(struct scan *scan);
/* If this succeeds, `done` follows once, from the loop. `fd` stays the caller's. */
bool scan_start(struct scan *scan, int fd, struct error *err);
