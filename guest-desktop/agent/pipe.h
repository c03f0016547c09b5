/* A pipe, socket or terminal on the loop: it reports what arrives and queues what is written.
 * Callbacks may free the pipe. */
#pragma once

#include "common/memory.h"

#include <uv.h>

/* With a channel byte in front, a read still fits in one frame of the link. */
#define PIPE_READ_MAX 65535

struct pipe;

struct pipe_ops {
    void (*on_data)(void *owner, const uint8_t *data, size_t size);
    /* Optional: nothing more will arrive. */
    void (*on_end)(void *owner);
    /* Optional: what pipe_write() had to queue has been written. */
    void (*on_drain)(void *owner);
};

/* Takes over `fd`. */
struct pipe *pipe_new(uv_loop_t *loop, int fd, const struct pipe_ops *ops, void *owner);
void pipe_free(struct pipe *pipe);
int pipe_fd(const struct pipe *pipe);

/* Whether all that will ever arrive has been reported. */
bool pipe_ended(const struct pipe *pipe);

/* False if some of it is queued: stop writing until on_drain. */
bool pipe_write(struct pipe *pipe, const void *data, size_t size);
/* Whether something that was written has been dropped, because nobody reads. */
bool pipe_broken(const struct pipe *pipe);
/* How much waits to be written. */
size_t pipe_queued(const struct pipe *pipe);
void pipe_set_paused(struct pipe *pipe, bool paused);
/* Reports at once what is waiting to be read, paused or not. */
void pipe_collect(struct pipe *pipe);
