/* A netfilter queue of SYNs. The kernel holds each packet until it is passed or dropped. */
#pragma once

#include "common/error.h"
#include "guest-desktop/agent/syn.h"

#include <uv.h>

struct syn_queue {
    uint16_t number;
    /* Call syn_queue_pass() or syn_queue_drop() with `packet` once, now or later. A SYN is `local`
     * unless it comes from another network namespace. */
    void (*on_syn)(void *owner, struct syn_queue *queue, uint32_t packet, const struct syn *syn,
                   bool local);
    void *owner;

    int fd;
    uv_poll_t poll;
};

/* Fill in the first three fields before. It lasts as long as the agent. */
bool syn_queue_start(struct syn_queue *queue, uv_loop_t *loop, struct error *err);
/* The packet goes on, with `mark` unless that is 0. */
void syn_queue_pass(const struct syn_queue *queue, uint32_t packet, uint32_t mark);
void syn_queue_drop(const struct syn_queue *queue, uint32_t packet);
