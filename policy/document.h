/* The inside of a policy, for the files of policy/ alone. */
#pragma once

#include "policy/firewall.h"
#include "policy/policy.h"

struct policy {
    unsigned references;
    enum egress_action fallback, ports;
    struct rule *rules;
    size_t rule_count;
    struct upstream_proxy proxy; /* without credentials */
    char *proxy_user, *proxy_secret;
    bool releases_all;
    json_t *released_types, *confirm, *secrets, *extensions; /* arrays of strings */
    unsigned approval_timeout_s;
    bool shell, sudo;
    struct firewall firewall; /* the session's, and no part of the document */
};

/* Like policy_parse(), but adds every mistake to `problems`, which must start empty. */
struct policy *policy_read(const json_t *document, json_t *problems);
