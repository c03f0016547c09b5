#include "policy/firewall.h"

#include "common/json.h"
#include "common/text.h"

static void read_list(struct firewall_list *list, struct section *section, const char *key)
{
    const json_t *hosts = section_array(section, key, FIREWALL_HOSTS_MAX);
    list->count = json_array_size(hosts);
    list->rules = xcalloc(list->count + 1, sizeof(*list->rules));
    for (size_t i = 0; i < list->count; i++) {
        json_t *host = json_array_get(hosts, i);
        /* Whoever writes this means all traffic, and would not expect IPv6 to get by. */
        bool is_all = text_equal(json_string_value(host), "0.0.0.0/0");
        json_auto_t *problems = json_array(),
                    *rule = json_pack("{ss so}", "action", "deny", "host",
                                      is_all ? json_string("*") : json_incref(host));
        rule_parse(&list->rules[i], rule, "", problems);
        AUTO_FREE char *place = xasprintf("%s[%zu]", key, i);
        if (json_array_size(problems) || !list->rules[i].host)
            section_complain(
                section, place, "%s",
                json_get_string(json_array_get(problems, 0), "message", "must be a host"));
    }
}

bool firewall_parse(struct firewall *firewall, const json_t *document, struct error *err)
{
    static const char *const KNOWN[] = {"allow", "deny", NULL};
    json_auto_t *problems = json_array();
    struct section section = section_open(document, "firewall", KNOWN, problems);
    read_list(&firewall->allow, &section, "allow");
    read_list(&firewall->deny, &section, "deny");
    firewall->has_allow = json_is_array(json_object_get(document, "allow"));
    return section_passed(problems, err);
}

static void list_free(struct firewall_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        rule_free(&list->rules[i]);
    free(list->rules);
}

void firewall_free(struct firewall *firewall)
{
    list_free(&firewall->allow);
    list_free(&firewall->deny);
}

bool firewall_check(const json_t *document, struct error *err)
{
    CLEANUP(firewall_free) struct firewall firewall = {0};
    return firewall_parse(&firewall, document, err);
}

static bool list_has(const struct firewall_list *list, const struct host *host,
                     const struct address *address)
{
    for (size_t i = 0; i < list->count; i++)
        if (rule_matches_host(&list->rules[i], host->name, address))
            return true;
    return false;
}

bool firewall_passes(const struct firewall *firewall, const struct host *host,
                     const struct address *address)
{
    if (list_has(&firewall->allow, host, address))
        return true;
    return firewall->deny.count ? !list_has(&firewall->deny, host, address) : !firewall->has_allow;
}
