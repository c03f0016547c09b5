#include "policy/verdict.h"

#include "common/json.h"
#include "common/text.h"
#include "policy/document.h"

#include <stdio.h>

/* A range with a shorter prefix, such as 0.0.0.0/0, does not count as naming the private addresses
 * in it. */
#define NAMING_PREFIX_MIN 7
#define PATH_SHOWN_MAX 200
#define FIREWALL "firewall"

static const struct rule *find_rule(const struct policy *policy, size_t *index,
                                    const struct attempt *attempt)
{
    for (; *index < policy->rule_count; ++*index)
        if (rule_matches(&policy->rules[*index], attempt))
            return &policy->rules[*index];
    return NULL;
}

static struct address pin_of_next_allow(const struct policy *policy, size_t index,
                                        const struct attempt *attempt)
{
    for (const struct rule *rule; (rule = find_rule(policy, &index, attempt)); index++)
        if (rule->action == EGRESS_ALLOW)
            return rule->pin;
    return (struct address){0};
}

/* The host and the port must both have been named: by the rule, which is NULL for the default, or
 * to the person who is asked. An address needs no check that the guest shows the right name. */
static bool opens_any_protocol(const struct rule *rule, enum egress_action action, uint16_t port)
{
    if (action == EGRESS_DENY)
        return false;
    if (rule && rule->kind == RULE_ADDRESSES)
        return true;
    if (rule && rule->kind == RULE_NAME && rule->port)
        return port != PORT_HTTPS;
    return action == EGRESS_ASK && !port_is_web(port);
}

static struct verdict follow_rules(const struct policy *policy, const struct attempt *attempt)
{
    struct verdict verdict = {.action = policy->fallback, .rule = "egress.default"};
    const struct rule *rule = find_rule(policy, &verdict.index, attempt);
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *each = &policy->rules[i];
        if (!(each->inspect || rule_is_per_request(each)) ||
            !rule_matches_connection(each, attempt))
            continue;
        verdict.inspect = true;
        if (i < verdict.index && each->action != EGRESS_DENY)
            verdict.exceptions = true;
    }

    if (!rule) {
        if (verdict.action == EGRESS_ALLOW && !port_is_web(attempt->to.port))
            verdict.action = EGRESS_DENY;
        verdict.any_protocol = opens_any_protocol(NULL, verdict.action, attempt->to.port);
        return verdict;
    }
    snprintf(verdict.rule, sizeof(verdict.rule), "egress.rules[%zu]", verdict.index);
    verdict.action = rule->action;
    verdict.per_request = rule_is_per_request(rule);
    verdict.any_protocol = opens_any_protocol(rule, rule->action, attempt->to.port);
    verdict.releases = rule->releases;
    verdict.pin = rule->pin;
    if (rule->action == EGRESS_ASK && !rule->pin.family && rule->kind != RULE_ADDRESSES)
        verdict.pin = pin_of_next_allow(policy, verdict.index, attempt);
    return verdict;
}

struct verdict verdict_reach(const struct policy *policy, const struct attempt *attempt)
{
    struct verdict verdict = follow_rules(policy, attempt);
    const struct host *host = &attempt->to.host;
    if ((verdict.action == EGRESS_DENY && !verdict.exceptions) ||
        firewall_passes(&policy->firewall, host,
                        verdict.pin.family ? &verdict.pin : &host->address))
        return verdict;
    return (struct verdict){EGRESS_DENY, verdict.index, FIREWALL, .inspect = verdict.inspect};
}

bool verdict_releases(const struct policy *policy, const char *url)
{
    struct attempt attempt = {.from = EGRESS_FROM_BROWSER, .method = "GET"};
    struct url parsed;
    struct error err;
    if (!url || !url_parse(url, HOST_FROM_WIRE, &parsed, &err) ||
        !path_parse(parsed.rest, &attempt.path, &err))
        return false;
    attempt.to = parsed.endpoint;
    bool releases = follow_rules(policy, &attempt).releases;
    path_free(&attempt.path);
    return releases;
}

/* Adds a hint for the two commonest surprises: an allow rule that fails to match only because of
 * its port, or because "*." needs a subdomain. */
static void add_hint(struct buffer *out, const struct policy *policy, const struct attempt *attempt)
{
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        if (rule->action != EGRESS_ALLOW)
            continue;
        struct attempt usual = *attempt;
        usual.to.port = rule->port ? rule->port : PORT_HTTPS;
        if (rule_matches(rule, &usual)) {
            buffer_printf(out, " egress.rules[%zu] does not cover port %u.", i, attempt->to.port);
            return;
        }
        if (text_equal(text_after(rule->host, "*."), attempt->to.host.name)) {
            buffer_printf(out, " egress.rules[%zu] covers only the names below it.", i);
            return;
        }
    }
}

void verdict_explain(struct buffer *out, const struct policy *policy, const struct verdict *verdict,
                     const struct attempt *attempt)
{
    static const char *const OUTCOMES[] = {
        [EGRESS_DENY] = "is denied by",
        [EGRESS_ASK] = "needs a person's approval under",
        [EGRESS_ALLOW] = "is allowed by",
    };
    if (verdict->per_request)
        buffer_printf(out, "%s %.*s on ", attempt->method, PATH_SHOWN_MAX, attempt->path.plain);
    buffer_printf(out, "%s from the %s %s %s", endpoint_format(&attempt->to, 0).text,
                  EGRESS_SOURCE_NAMES[attempt->from], OUTCOMES[verdict->action], verdict->rule);

    if (text_equal(verdict->rule, FIREWALL)) {
        buffer_append_text(out, ", with which this session's owner has narrowed its policy.");
        return;
    }
    if (verdict->index < policy->rule_count)
        buffer_printf(out, " (host %s).", policy->rules[verdict->index].host);
    else if (verdict->action != policy->fallback)
        buffer_append_text(out, ", which allows only ports 80 and 443.");
    else
        buffer_append_text(out, ": no rule matches.");
    if (verdict->index == policy->rule_count && verdict->action != EGRESS_ALLOW)
        add_hint(out, policy, attempt);
}

/* The index of the first address rule that applies when the attempt's name resolves to `address`,
 * or the number of rules if none does. */
static size_t find_address_rule(const struct policy *policy, const struct attempt *attempt,
                                const struct address *address)
{
    struct attempt direct = *attempt;
    direct.to.host.address = *address;
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        if (rule->kind == RULE_ADDRESSES &&
            (attempt->method ? rule_matches : rule_matches_connection)(rule, &direct) &&
            (attempt->method || rule->action != EGRESS_ALLOW || !rule_is_per_request(rule)))
            return i;
    }
    return policy->rule_count;
}

bool verdict_admits(const struct policy *policy, const struct verdict *verdict,
                    const struct attempt *attempt, const struct address *address,
                    struct locality locality, struct error *err)
{
    static const char *const KINDS[] = {
        [ADDRESS_PUBLIC] = "one of this host's own addresses",
        [ADDRESS_LOOPBACK] = "a loopback address",
        [ADDRESS_PRIVATE] = "a private address",
        [ADDRESS_LINK_LOCAL] = "a link-local address",
    };
    enum address_class class = address_classify(address);
    AUTO_FREE char *subject = attempt->to.host.address.family
                                  ? xasprintf("%s is", attempt->to.host.name)
                                  : xasprintf("%s leads to", attempt->to.host.name);
    if (class == ADDRESS_UNUSABLE)
        return error_set(err, ERROR_POLICY_DENIED,
                         "%s a reserved or translated address, which no rule opens.", subject);
    if (locality.own_port && (locality.own_address || class == ADDRESS_LOOPBACK))
        return error_set(err, ERROR_POLICY_DENIED, "%s is Deskbox's own port, which no rule opens.",
                         endpoint_format(&attempt->to, 0).text);
    if (!firewall_passes(&policy->firewall, &attempt->to.host, address))
        return error_set(err, ERROR_POLICY_DENIED,
                         "%s an address that this session's firewall denies.", subject);
    if (verdict->pin.family)
        return address_equal(&verdict->pin, address) ||
               error_set(err, ERROR_POLICY_DENIED, "%s pins another address.", verdict->rule);

    size_t index = find_address_rule(policy, attempt, address);
    const struct rule *rule = index < policy->rule_count ? &policy->rules[index] : NULL;
    if (rule && rule->action != EGRESS_ALLOW && index < verdict->index)
        return error_set(err, ERROR_POLICY_DENIED,
                         "%s an address that egress.rules[%zu] restricts.", subject, index);
    bool named = rule && rule->range.prefix >= NAMING_PREFIX_MIN &&
                 (rule->action == EGRESS_ALLOW || index == verdict->index);
    if (named || (class == ADDRESS_PUBLIC && !locality.own_address))
        return true;
    return error_set(err, ERROR_POLICY_DENIED,
                     "%s %s, which only a rule that names it in \"address\" or \"host\" opens.",
                     subject, KINDS[class]);
}
