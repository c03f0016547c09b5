/* One egress rule: how it is written, and what it matches. */
#pragma once

#include "policy/path.h"
#include "policy/section.h"

enum egress_action {
    EGRESS_DENY,
    EGRESS_ASK,
    EGRESS_ALLOW,
};

enum egress_source {
    EGRESS_FROM_BROWSER,
    EGRESS_FROM_SHELL,
    EGRESS_FROM_ANY, /* in rules only */
};

/* In the order of the enums, then NULL. */
extern const char *const EGRESS_ACTION_NAMES[];
extern const char *const EGRESS_SOURCE_NAMES[];

/* What the guest is trying to reach. For a tunnel, `method` and `path` are NULL. */
struct attempt {
    enum egress_source from;
    struct endpoint to;
    const char *method;
    const char *method_override; /* the method that a method-override header names */
    struct path path;
};

struct rule {
    enum egress_action action;
    enum {
        RULE_ANY_HOST,
        RULE_NAME,
        RULE_SUBDOMAINS,
        RULE_ADDRESSES
    } kind;
    char *host;                 /* the pattern in normal form */
    struct address_range range; /* for RULE_ADDRESSES */
    uint16_t port;              /* 0 if it names none */
    enum egress_source from;
    json_t *methods;    /* empty for all */
    char *path;         /* NULL for all */
    struct address pin; /* where the name is dialled, if anywhere */
    bool inspect;
    bool releases; /* what is downloaded under it skips the wait for a person */
};

/* Mistakes go to `problems`. Free the rule either way. */
void rule_parse(struct rule *rule, const json_t *object, const char *place, json_t *problems);
void rule_free(struct rule *rule);
json_t *rule_to_json(const struct rule *rule);

/* Whether it names methods or a path, and so needs to see each request. */
bool rule_is_per_request(const struct rule *rule);
bool rule_matches_host(const struct rule *rule, const char *name, const struct address *address);
bool rule_matches_connection(const struct rule *rule, const struct attempt *attempt);
/* A rule that is per request never matches a tunnel. */
bool rule_matches(const struct rule *rule, const struct attempt *attempt);
/* Whether `rule` matches all that `other` does. */
bool rule_covers(const struct rule *rule, const struct rule *other);
