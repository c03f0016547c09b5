/* Copies a download's bytes to a stream at its reader's pace, and hashes them on the way. The last
 * piece is sent only if the hash matches, so an altered file never arrives complete. */
#pragma once

#include "server/worker/downloads/internal.h"

enum sender_ending {
    SENDER_CLOSE,     /* close the stream after the last byte */
    SENDER_AWAIT_PEER /* end it, and give the peer's result */
};

/* Called once, from the loop. The sender is freed afterwards. */
typedef void sender_done_fn(void *owner, json_t *result, const struct error *err);

/* Opens the stored file for reading, or returns -1. */
int download_open(const struct download *download, struct error *err);

/* Takes over `fd` and the callbacks of `stream`. */
struct sender *sender_start(const struct download *download, int fd, struct stream *stream,
                            enum sender_ending ending, sender_done_fn *done, void *owner);
void sender_cancel(struct sender *sender);
