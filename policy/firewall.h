/* A session's firewall: lists of hosts with which its owner narrows its policy. It only ever
 * refuses. What passes it still meets the policy, which verdict.c sees to. */
#pragma once

#include "policy/rule.h"

#define FIREWALL_HOSTS_MAX 1024 /* in each list */

/* Zeroed, it passes everything. Of its rules, only the hosts count. */
struct firewall {
    struct firewall_list {
        struct rule *rules;
        size_t count;
    } allow, deny;
    bool has_allow; /* even if that list is empty */
};

/* `document` is {allow?, deny?}, or NULL. Free the firewall either way. */
bool firewall_parse(struct firewall *firewall, const json_t *document, struct error *err);
void firewall_free(struct firewall *firewall);
/* Whether `document` would parse. */
bool firewall_check(const json_t *document, struct error *err);

/* `address` is where `host` is dialled; before a lookup it has no family. */
bool firewall_passes(const struct firewall *firewall, const struct host *host,
                     const struct address *address);
