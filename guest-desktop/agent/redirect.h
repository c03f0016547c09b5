/* Carries a program's TCP connection to the host, as a `proxy` stream that names its destination.
 *
 * The kernel holds the connection's SYN while the host decides and dials. So connect() succeeds
 * only if the site is there, and a refusal is a reset. An accepted SYN is redirected to our own
 * port. */
#pragma once

#include "common/list.h"
#include "guest-desktop/agent/link_endpoint.h"
#include "guest-desktop/agent/listener.h"
#include "guest-desktop/agent/stand_ins.h"
#include "guest-desktop/agent/syn_queue.h"

struct redirect {
    const struct link_endpoint *endpoint;
    const struct stand_ins *stand_ins;
    struct syn_queue shell, browser;
    struct listener listener;
    TAILQ_HEAD(, redirect_attempt) attempts; /* the connections that are not established yet */
    size_t attempt_count;
    bool has_socket_table;
};

/* It lasts as long as the agent. */
bool redirect_start(struct redirect *redirect, uv_loop_t *loop,
                    const struct link_endpoint *endpoint, const struct stand_ins *stand_ins,
                    struct error *err);
