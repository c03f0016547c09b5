/* The callers who wait for a mirror to catch up with its guest, oldest first. */
#pragma once

#include "common/timer.h"
#include "server/worker/screen/mirror.h"

struct sync_queue {
    TAILQ_HEAD(, mirror_sync) syncs;
    uint64_t answered;
    struct timer deadline;
    bool *freed; /* tells a loop over callbacks that one of them freed the queue */
};

void sync_queue_init(struct sync_queue *queue, uv_loop_t *loop);
/* Drops the syncs without a call. */
void sync_queue_free(struct sync_queue *queue);

/* The sync is done by a frame that answers `request` or a later one. */
struct mirror_sync *sync_queue_add(struct sync_queue *queue, uint64_t request,
                                   void (*done)(void *owner, const struct error *err), void *owner);
/* Calls back the syncs that are done. They may free the queue. */
void sync_queue_answer(struct sync_queue *queue, uint64_t request);
/* No frame will come: every sync ends on the loop's next turn. */
void sync_queue_cut_short(struct sync_queue *queue, bool successfully);
