/* Copies a download's bytes to a stream at its reader's pace, and hashes them on the way. The last
 * piece goes only if the whole is what was stored, so nobody takes an altered file for complete. */
#pragma once

#include "server/worker/downloads/internal.h"

enum sender_ending {
    SENDER_CLOSE,     /* close the stream after the last byte */
    SENDER_AWAIT_PEER /* end it, and give the peer's result */
};

/* Comes once, from the loop. The sender is then gone. */
typedef void sender_done_fn(void *owner, json_t *result, const struct error *err);

/* Opens the stored file for reading, or returns -1. */
int download_open(const struct download *download, struct error *err);

/* Takes over `fd`, and hears from `stream` from now on. */
struct sender *sender_start(const struct download *download, int fd, struct stream *stream,
                            enum sender_ending ending, sender_done_fn *done, void *owner);
void sender_cancel(struct sender *sender);
