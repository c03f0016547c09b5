/* What a policy says about an attempt to reach the network. It takes two steps, so that a name is
 * never looked up before it is allowed: first the name, then each address that it leads to. */
#pragma once

#include "policy/policy.h"
#include "policy/rule.h"

struct verdict {
    enum egress_action action;
    size_t index;       /* of the rule that decided; past the last for the default */
    char rule[40];      /* "egress.rules[2]", "egress.default" or "firewall" */
    bool per_request;   /* that rule names methods or a path */
    bool any_protocol;  /* a tunnel that is allowed or approved need not carry TLS or HTTP */
    bool inspect;       /* some rule needs to see the requests to this host */
    bool exceptions;    /* an earlier rule allows some of those requests, or asks about them */
    bool releases;      /* that rule releases downloads */
    struct address pin; /* where to dial in place of a lookup, if anywhere */
};

/* What the policy cannot know about an address. */
struct locality {
    bool own_address; /* this host has it */
    bool own_port;    /* the attempt's port is Deskbox's */
};

struct verdict verdict_reach(const struct policy *policy, const struct attempt *attempt);
/* Whether a rule releases what the browser downloads from `url`, which may be NULL. */
bool verdict_releases(const struct policy *policy, const char *url);
/* Appends one sentence that names the rule. */
void verdict_explain(struct buffer *out, const struct policy *policy, const struct verdict *verdict,
                     const struct attempt *attempt);
/* Whether an attempt that is allowed, or approved, may dial `address`. The error is an
 * ERROR_POLICY_DENIED. */
bool verdict_admits(const struct policy *policy, const struct verdict *verdict,
                    const struct attempt *attempt, const struct address *address,
                    struct locality locality, struct error *err);
