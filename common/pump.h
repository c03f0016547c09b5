/* Joins a stream to a socket or terminal and copies both ways, each at the slower side's pace. The
 * pump owns both, and frees itself when they are done. */
#pragma once

#include "common/link.h"

/* The end of either direction is passed on as a half-close. `on_done` may be NULL. */
void pump_start(uv_loop_t *loop, struct stream *stream, int fd, void (*on_done)(void *owner),
                void *owner);
