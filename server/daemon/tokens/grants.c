#include "server/daemon/tokens/grants.h"

#include "policy/policy.h"
#include "server/daemon/sealed/names.h"
#include "server/protocol/isolation.h"

/* Leaves a list of the levels' proper names. */
static bool check_levels(json_t *document, struct error *err)
{
    json_t *given = json_object_get(document, "isolation");
    json_auto_t *names = json_is_string(given) ? json_pack("[O]", given) : json_incref(given);
    json_auto_t *levels = json_array();
    enum isolation level;
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (!isolation_parse(json_string_value(json_array_get(names, i)), &level, err))
            return false;
        json_array_append_new(levels, json_string(ISOLATION_NAMES[level]));
    }
    return json_object_set(document, "isolation", levels) == 0;
}

bool grants_check(json_t *document, struct error *err)
{
    json_object_update_missing_new(document, json_pack("{s[s]}", "policies", POLICY_DEFAULT_NAME));
    return check_levels(document, err) && names_check_grants("profile", document, err) &&
           names_check_grants("volume", document, err);
}
