/* Brings every node's events to /v1/events. A node numbers its own and keeps the recent ones. While
 * it has subscribers it keeps a call `events {after}` waiting at each other node, whose answer is
 * {items: [[session, event], ...], position, gap}. */
#pragma once

#include "server/daemon/fleet/internal.h"

struct fleet_events *fleet_events_new(struct fleet *fleet);
void fleet_events_close(struct fleet_events *events);
void fleet_events_free(struct fleet_events *events);

/* The number of this node's last event. */
json_int_t fleet_events_position(const struct fleet_events *events);
/* Answers another node's call, once there is something after that number. */
void fleet_events_send(struct fleet_events *events, struct request *request, int64_t after);
/* Updates the polls and the list of missing nodes. Call it when a node comes, goes or answers. */
void fleet_events_review(struct fleet_events *events);
