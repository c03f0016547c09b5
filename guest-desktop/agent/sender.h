/* Sends an open file down a stream at the host's pace, and closes the stream with {size}. The
 * sender owns both, and frees itself. */
#pragma once

#include "common/link.h"

/* `size` bytes are sent, even if the file grows; if it shrinks the stream fails. `on_done` may be
 * NULL. */
void sender_start(uv_loop_t *loop, struct stream *stream, int fd, uint64_t size,
                  void (*on_done)(void *owner), void *owner);
