/* Opens a connection to a site: one lookup, a check of each address, TCP to a checked address (or
 * a tunnel through a gateway), and then TLS with a verified certificate if that is wanted. */
#pragma once

#include "server/worker/egress/dialler.h"
#include "server/worker/egress/transport.h"

struct dial;

enum dial_mode {
    DIAL_TUNNEL,
    DIAL_HTTP,
    DIAL_HTTPS,
};

struct dial_plan {
    struct endpoint to;
    struct address pin; /* in place of a lookup, if set */
    enum dial_mode mode;
    bool http2; /* offered in TLS; without TLS, spoken */
};

struct upstream {
    struct transport *transport;
    struct dial_plan plan;
    struct address address; /* the site's; unset if only the gateway could look it up */
    const struct upstream_proxy *gateway; /* the one that it goes through, or NULL */
    unsigned route;                       /* the dialler's, when it was made */
    bool speaks_to_gateway; /* so requests carry a whole URL and the gateway's credentials */
    bool used;              /* it has carried a request */
};

struct dial_ops {
    bool (*admits)(void *owner, const struct address *address, struct error *err);
    /* Called once, from the event loop, after the dial is freed. Take over the transport and set
     * its callback. If `upstream` is NULL, `err` is the refusal from admits() or why dialling
     * failed. */
    void (*on_done)(void *owner, const struct upstream *upstream, const struct error *err);
};

struct dial *dial_start(struct dialler *dialler, const struct dial_plan *plan,
                        const struct dial_ops *ops, void *owner);
/* Accepts NULL. */
void dial_cancel(struct dial *dial);

/* Whether one of this host's interfaces has the address. True if they cannot be listed. */
bool dial_is_own_address(const struct address *address);
