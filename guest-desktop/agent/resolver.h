/* The guest's name server: port 53 of one address, over UDP and TCP. dns.h has its answers. */
#pragma once

#include "guest-desktop/agent/dns.h"
#include "guest-desktop/agent/listener.h"

struct resolver {
    struct dns_zone zone;
    int datagrams;
    uv_poll_t poll;
    struct listener listener;
};

/* It lasts as long as the agent. */
bool resolver_start(struct resolver *resolver, uv_loop_t *loop, const char *address,
                    struct dns_zone zone, struct error *err);
