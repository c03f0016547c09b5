/* The start order: all that the daemon gives a worker, secrets and keys included. As JSON it is the
 * head of the stream `warm`, `start` or `restore`. server/daemon/sessions/order.c builds it. */
#pragma once

#include "server/protocol/session_record.h"

/* A policy with all that a worker needs to apply it. It is also the parameters of `policy_set`. */
struct session_policy {
    char *name;         /* NULL if it was given as a document */
    json_t *document;   /* with its defaults spelled out */
    json_t *secrets;    /* {NAME: document with its value} */
    json_t *extensions; /* [{name, id, hash, title, version, injects}], or NULL for none */
    char *id;           /* random; with it the worker names this policy to the daemon */
};

struct profile_order {
    char *name;  /* NULL if the session has no profile */
    bool stored; /* there is a file to start from */
    char *key;   /* which seals it at the end; NULL if it is read-only */
};

struct order {
    struct session_record session;
    json_t *limits; /* as limits_read() takes them */
    char *ca_pem;   /* what the guest trusts */

    /* A spare in the pool has none of what follows. */
    struct session_policy policy;
    struct profile_order profile;
    json_t *volumes;     /* {NAME: {key, quota_bytes}} of those that it saves, or NULL */
    json_t *actor;       /* who created the session */
    char *url;           /* the first page, or NULL */
    json_t *env;         /* for its commands, or NULL; the daemon stores it nowhere */
    bool stand_by;       /* a fork's child, which pauses until its siblings have painted */
    json_t *credentials; /* for its replay */
    char *authority;     /* the session's own CA, as PEM */
    char *state_key;     /* which seals the worker's state while it is paused to disk */
    char *upstream_ca, *upstream_proxy;
    int64_t own_port; /* the daemon's, which the proxy must not connect to */
};

/* The members that a session keeps for life, whatever a later daemon would give it. */
#define ORDER_KEPT (1u << 2)

/* These take MEMBERS_ALL or ORDER_KEPT. Reading leaves alone what the JSON lacks. */
void order_read(struct order *order, unsigned group, const json_t *json);
json_t *order_write(const struct order *order, unsigned group);

void session_policy_read(struct session_policy *policy, const json_t *json);
json_t *session_policy_write(const struct session_policy *policy);
void session_policy_clear(struct session_policy *policy);
#define AUTO_SESSION_POLICY CLEANUP(session_policy_clear)
