/* A server as one node of a fleet. Nomad runs the nodes and keeps what they share; Traefik sends
 * each request to the node that its id names. What is left for the nodes is here: they copy the
 * shared tokens, policies and secrets, gather lists and events from each other, and pass on the few
 * requests whose node only their body tells. docs/deploy.md gives the rules.
 *
 * On a single server `server->fleet` is NULL. */
#pragma once

#include "server/api/route.h"

extern const struct route fleet_routes[];

/* After the stores and the feed. `settings` is from fleet_settings_read(), and is borrowed. */
struct fleet *fleet_open(struct server *server, const json_t *settings, struct error *err);
/* Free it once the loop is idle. These three accept NULL. */
void fleet_close(struct fleet *fleet);
void fleet_free(struct fleet *fleet);
/* False while this node may have missed a revocation. */
bool fleet_is_current(const struct fleet *fleet, struct error *err);
/* Can this server, be it a node or not, answer requests? */
bool fleet_is_ready(struct server *server, struct error *err);

/* For the router, before it looks at the token: may this node judge the request at all?
 * `secret` is the token, or NULL beside a ticket. */
bool fleet_admit(struct fleet *fleet, struct request *request, const char *secret,
                 struct error *err);
/* And in place of the route's handler, which it runs here or elsewhere. */
void fleet_steer(struct fleet *fleet, struct request *request);

/* `outcome` is borrowed, and is {"error"} or the answer that was given. */
typedef void fleet_shared(void *owner, json_t *outcome);
/* Stores a record (records.h) on every node. `done` comes, perhaps at once, when each has it; those
 * that did not say so are added to `answer` as `missing_nodes`. A record with no `document` is
 * deleted. Steals both. */
void fleet_share(struct fleet *fleet, json_t *record, json_t *answer, fleet_shared *done,
                 void *owner);
/* The same, to answer a request about what {name} names in its project. Steals both. */
void fleet_share_named(struct fleet *fleet, struct request *request, const char *kind,
                       json_t *document, json_t *answer);
