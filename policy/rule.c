#include "policy/rule.h"

#include "common/json.h"
#include "common/percent.h"
#include "common/text.h"

#include <ctype.h>

const char *const EGRESS_ACTION_NAMES[] = {"deny", "ask", "allow", NULL};
const char *const EGRESS_SOURCE_NAMES[] = {"browser", "shell", NULL};

static bool check_method(char *method, struct error *err)
{
    text_make_upper(method);
    if (text_equal(method, "CONNECT"))
        return error_set(err, ERROR_BAD_REQUEST, "rules see the requests inside a CONNECT, not it");
    if (!method[0] || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")])
        return error_set(err, ERROR_BAD_REQUEST, "must be one HTTP method, such as \"POST\"");
    return true;
}

static void parse_range(struct rule *rule, struct section *section, const char *text)
{
    rule->kind = RULE_ADDRESSES;
    if (address_range_parse(text, &rule->range))
        rule->host =
            xasprintf("%s/%u", address_format(&rule->range.first).text, rule->range.prefix);
    else
        section_complain(
            section, "host",
            "a range is its first address and a number of bits, as in \"10.1.0.0/16\"");
}

static void parse_host(struct rule *rule, struct section *section, const char *text)
{
    const char *parent = text_after(text, "*.");
    const char *slash = strchr(text, '/');
    struct host host;

    if (text_equal(text, "*")) {
        rule->kind = RULE_ANY_HOST;
        rule->host = xstrdup(text);
    } else if (slash && isdigit((unsigned char)slash[1]) &&
               text + strspn(text, "0123456789abcdefABCDEF.:") == slash) {
        parse_range(rule, section, text);
    } else if (memchr(parent ? parent : text, '*', strcspn(parent ? parent : text, "/"))) {
        section_complain(section, "host", "'*' stands alone or first, as in \"*.example.com\"");
    } else if (!section_host(section, "host", parent ? parent : text, &host)) {
        return;
    } else if (!host.address.family) {
        rule->kind = parent ? RULE_SUBDOMAINS : RULE_NAME;
        rule->host = xasprintf("%s%s", parent ? "*." : "", host.name);
    } else if (parent) {
        section_complain(section, "host",
                         "write several addresses as a range, like \"10.1.0.0/16\"");
    } else {
        rule->kind = RULE_ADDRESSES;
        rule->range = address_range_of(&host.address);
        rule->host = xstrdup(host.name);
    }
}

static void parse_pin(struct rule *rule, struct section *section, const char *text)
{
    struct host host;
    struct error err;
    if (!host_parse(text, strlen(text), HOST_FROM_PERSON, &host, &err) || !host.address.family)
        section_complain(section, "address", "must be one IP address, with no port");
    else if (address_classify(&host.address) == ADDRESS_UNUSABLE)
        section_complain(section, "address",
                         "%s is never dialled; give the plain address of one host", host.name);
    else if (rule->action == EGRESS_DENY)
        section_complain(section, "address", "says where to dial; to deny one, put it in \"host\"");
    else if (rule->kind == RULE_ADDRESSES)
        section_complain(section, "address", "\"host\" is an address already; remove one of them");
    else
        rule->pin = host.address;
}

void rule_parse(struct rule *rule, const json_t *object, const char *place, json_t *problems)
{
    static const char *const KNOWN[] = {"action", "host", "port",    "address", "methods",
                                        "path",   "from", "inspect", "release", NULL};
    struct section section = section_open(object, place, KNOWN, problems);
    *rule = (struct rule){0};
    if (!json_is_object(object))
        return;
    if (!section_has(&section, "action"))
        section_complain(&section, "action", "is missing; write \"allow\", \"ask\" or \"deny\"");
    if (!section_has(&section, "host"))
        section_complain(&section, "host", "is missing; write \"*\" for every host");

    rule->action = section_choice(&section, "action", EGRESS_ACTION_NAMES, EGRESS_ASK);
    const char *host = section_string(&section, "host");
    if (host)
        parse_host(rule, &section, host);
    const char *pin = section_string(&section, "address");
    if (pin)
        parse_pin(rule, &section, pin);
    rule->port = (uint16_t)section_integer(&section, "port", UINT16_MAX, 0);
    rule->from = section_choice(&section, "from", EGRESS_SOURCE_NAMES, EGRESS_FROM_ANY);
    rule->methods = section_strings(&section, "methods", check_method);
    rule->path = section_path(&section, "path");
    rule->inspect = section_boolean(&section, "inspect", false);
    rule->releases = section_boolean(&section, "release", false);
    if (rule->releases && rule->action == EGRESS_DENY)
        section_complain(&section, "release", "a rule that denies has no files to release");

    const json_t *methods = json_object_get(object, "methods");
    if (json_is_array(methods) && json_array_size(methods) == 0)
        section_complain(&section, "methods", "is empty; leave it out to match every method");
}

void rule_free(struct rule *rule)
{
    free(rule->host);
    free(rule->path);
    json_decref(rule->methods);
}

json_t *rule_to_json(const struct rule *rule)
{
    json_t *out =
        json_pack("{ss ss}", "action", EGRESS_ACTION_NAMES[rule->action], "host", rule->host);
    if (rule->port)
        json_object_set_new(out, "port", json_integer(rule->port));
    if (rule->pin.family)
        json_object_set_new(out, "address", json_string(address_format(&rule->pin).text));
    if (json_array_size(rule->methods))
        json_object_set_new(out, "methods", json_copy(rule->methods));
    if (rule->path) {
        AUTO_BUFFER struct buffer path = {0};
        percent_encode(&path, rule->path, PATH_PUNCTUATION);
        json_object_set_new(out, "path", json_string(buffer_text(&path)));
    }
    if (rule->from != EGRESS_FROM_ANY)
        json_object_set_new(out, "from", json_string(EGRESS_SOURCE_NAMES[rule->from]));
    if (rule->releases)
        json_object_set_new(out, "release", json_true());
    if (rule->inspect)
        json_object_set_new(out, "inspect", json_true());
    return out;
}

bool rule_is_per_request(const struct rule *rule)
{
    return rule->path || json_array_size(rule->methods) > 0;
}

bool rule_matches_host(const struct rule *rule, const char *name, const struct address *address)
{
    switch (rule->kind) {
    case RULE_ANY_HOST:
        return true;
    case RULE_NAME:
        return text_equal(name, rule->host);
    case RULE_SUBDOMAINS:
        return text_ends_with(name, rule->host + strlen("*"));
    case RULE_ADDRESSES:
        return address_range_contains(&rule->range, address);
    }
    return false;
}

static bool matches_port(const struct rule *rule, uint16_t port)
{
    if (rule->port)
        return port == rule->port;
    return rule->action != EGRESS_ALLOW || port_is_web(port);
}

static bool matches_source(const struct rule *rule, enum egress_source from)
{
    return rule->from == EGRESS_FROM_ANY || rule->from == from;
}

static bool matches_method(const struct rule *rule, const char *method)
{
    return json_array_size(rule->methods) == 0 || json_array_has_string(rule->methods, method);
}

bool rule_matches_connection(const struct rule *rule, const struct attempt *attempt)
{
    return matches_source(rule, attempt->from) && matches_port(rule, attempt->to.port) &&
           rule_matches_host(rule, attempt->to.host.name, &attempt->to.host.address);
}

bool rule_matches(const struct rule *rule, const struct attempt *attempt)
{
    if (!rule_matches_connection(rule, attempt))
        return false;
    if (!attempt->method)
        return !rule_is_per_request(rule);

    const char *override = attempt->method_override ? attempt->method_override : attempt->method;
    if (rule->action == EGRESS_ALLOW)
        return matches_method(rule, attempt->method) && matches_method(rule, override) &&
               (!rule->path || path_surely_matches(&attempt->path, rule->path));
    return (matches_method(rule, attempt->method) || matches_method(rule, override)) &&
           (!rule->path || path_may_match(&attempt->path, rule->path));
}

static bool covers_ports(const struct rule *rule, const struct rule *other)
{
    if (other->port)
        return matches_port(rule, other->port);
    return !rule->port && (rule->action != EGRESS_ALLOW || other->action == EGRESS_ALLOW);
}

static bool covers_methods(const struct rule *rule, const struct rule *other)
{
    size_t index;
    json_t *method;
    json_array_foreach(other->methods, index, method)
        if (!matches_method(rule, json_string_value(method)))
            return false;
    return json_array_size(other->methods) > 0 || json_array_size(rule->methods) == 0;
}

bool rule_covers(const struct rule *rule, const struct rule *other)
{
    return rule_matches_host(rule, other->host, &other->range.first) &&
           rule->range.prefix <= other->range.prefix && covers_ports(rule, other) &&
           matches_source(rule, other->from) && covers_methods(rule, other) &&
           (!rule->path || path_pattern_covers(rule->path, other->path ? other->path : "/*"));
}
