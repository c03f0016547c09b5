/* The fleet's nodes, this one among them, and calls to them. A node is a member from its first
 * start until an admin retires it, so one that dies is missing rather than forgotten. Each gets a
 * periodic health check, and calls to one that did not answer fail without a wait. */
#pragma once

#include "server/daemon/fleet/internal.h"

#define MEMBERS_ROUTE "/v1/fleet/call"

struct members *members_new(struct fleet *fleet);
void members_close(struct members *members);
void members_free(struct members *members);

/* Replaces the members with `nodes`: {NAME: {address, life}}. */
void members_update(struct members *members, json_t *nodes);
/* Writes this node's record, unless the members have it as it is. */
void members_announce(struct members *members);
bool members_know_this_node(const struct members *members);

/* {NAME: {address, life, missing, status}}, where `status` is the node's last answer. Borrowed. */
json_t *members_all(const struct members *members);
bool members_has(const struct members *members, const char *name);
/* The member that an id starts with, or NULL. Borrowed until the loop next turns. */
const char *members_node_of(const struct members *members, const char *id);
bool members_is_missing(const struct members *members, const char *name);
/* Their names, sorted. */
json_t *members_missing(const struct members *members);
/* Is every member whose name comes before this node's either missing or unready? */
bool members_lead(const struct members *members);
/* The latest time that this node's clock, and those of most members, are known to have reached, or
 * 0. What is deleted by age goes by this, so that one wrong clock deletes nothing. */
int64_t members_agreed_ms(const struct members *members);

/* Either `answer`, which is borrowed, or `err`. */
typedef void member_done(void *owner, json_t *answer, const struct error *err);
/* Steals `message`, which is {op, ...}. `done` comes once, and never before this returns. */
struct http_call *members_call(struct members *members, const char *name, json_t *message,
                               long timeout_ms, member_done *done, void *owner);
