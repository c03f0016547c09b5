/* A server as one node of a fleet. Nomad runs the nodes and keeps what they share; Traefik sends
 * each request to the node that its id names. What is left for the nodes is here: they copy the
 * shared tokens, policies and secrets, gather lists and events from each other, and pass on the few
 * requests whose node only their body tells. docs/deploy.md gives the rules.
 *
 * A single server has no fleet. */
#pragma once

#include "server/daemon/http/route.h"

#include <uv.h>

extern const struct route fleet_routes[]; /* their owner is the fleet, or NULL */

/* What a node uses of the daemon. All of it is borrowed. */
struct fleet_parts {
    uv_loop_t *loop;
    const struct config *config;
    struct http *http;
    struct records *records;
    struct feed *feed;
    struct sessions *sessions;
    struct peers *peers;
};

struct fleet *fleet_open(const struct fleet_parts *parts, struct error *err);
/* Free it once the loop is idle. These three accept NULL. */
void fleet_close(struct fleet *fleet);
void fleet_free(struct fleet *fleet);
/* False while this node may have missed a revocation. */
bool fleet_is_current(const struct fleet *fleet, struct error *err);

/* For the router, before it looks at the token: may this node judge the request at all?
 * `secret` is the token, or NULL beside a ticket. */
bool fleet_admit(struct fleet *fleet, struct request *request, const char *secret,
                 struct error *err);
/* The router calls this in place of the route's handler, which it runs here or on another node. */
void fleet_steer(struct fleet *fleet, struct request *request);
