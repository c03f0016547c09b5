/* What the files that decide on a request's node share. */
#pragma once

#include "server/daemon/fleet/internal.h"

#define NODE_PREFIX "/nodes/"

struct rule {
    const char *verb, *pattern;
    void (*steer)(struct fleet *fleet, struct request *request, const struct rule *rule);
    const char *time_field;
};

typedef void steer_fn(struct fleet *fleet, struct request *request, const struct rule *rule);

/* steer.c. `node` is NULL for this one. */
void steer_run_on(struct fleet *fleet, struct request *request, const char *node);
/* With no `node`, a request that has an Idempotency-Key goes where that key went first. */
void steer_run_once(struct fleet *fleet, struct request *request, const char *node);

/* steer_e2b.c */
steer_fn steer_e2b_create, steer_e2b_list, steer_e2b_template, steer_e2b_template_deletion,
    steer_e2b_signed_url;
