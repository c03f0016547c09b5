/* Brings every node's events to /v1/events. A node numbers its own and keeps the recent ones. While
 * it has subscribers it keeps a call `events {after}` waiting at each other node, whose answer is
 * {items: [[session, event], ...], position, gap}. */
#pragma once

#include "server/fleet/node.h"

struct tidings *tidings_new(struct fleet *fleet);
void tidings_close(struct tidings *tidings);
void tidings_free(struct tidings *tidings);

/* The number of this node's last event. */
json_int_t tidings_position(const struct tidings *tidings);
/* Answers another node's call, once there is something after that number. */
void tidings_tell(struct tidings *tidings, struct request *request, int64_t after);
/* A node came, went or answered. */
void tidings_review(struct tidings *tidings);
