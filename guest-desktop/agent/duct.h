/* A pipe, socket or terminal on the loop: it reports what arrives and queues what is written.
 * Callbacks may free the duct. */
#pragma once

#include "common/memory.h"

#include <uv.h>

/* With a channel byte in front, a read still fits in one frame of the link. */
#define DUCT_READ_MAX 65535

struct duct;

struct duct_ops {
    void (*on_data)(void *owner, const uint8_t *data, size_t size);
    /* Optional: nothing more will arrive. */
    void (*on_end)(void *owner);
    /* Optional: what duct_write() had to queue has been written. */
    void (*on_drain)(void *owner);
};

/* Takes over `fd`. */
struct duct *duct_new(uv_loop_t *loop, int fd, const struct duct_ops *ops, void *owner);
void duct_free(struct duct *duct);
int duct_fd(const struct duct *duct);

/* False if some of it is queued: stop writing until on_drain. */
bool duct_write(struct duct *duct, const void *data, size_t size);
void duct_set_paused(struct duct *duct, bool paused);
/* Reports at once what is waiting to be read, paused or not. */
void duct_collect(struct duct *duct);
