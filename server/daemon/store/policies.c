#include "server/daemon/store/policies.h"

#include "common/text.h"
#include "policy/document.h"
#include "policy/policy.h"
#include "server/daemon/store/sql.h"
#include "server/protocol/methods.h"

json_t *policies_normalize(const json_t *document, struct error *err)
{
    AUTO_POLICY struct policy *policy = policy_parse(document, err);
    return policy && methods_check_confirm(policy_confirm_list(policy), err)
               ? policy_to_json(policy)
               : NULL;
}

json_t *policies_get(struct database *database, const char *project, const char *name,
                     struct error *err)
{
    AUTO_POLICY struct policy *builtin = policy_builtin(name);
    if (builtin)
        return policy_to_json(builtin);
    return database_find(
        database, "SELECT document ->> 'policy' FROM policies WHERE project = ? AND name = ?",
        json_pack("[s s]", project, name),
        ERROR(ERROR_NOT_FOUND, "there is no policy named \"%.64s\"", name), err);
}

bool policies_resolve(struct database *database, struct vault *vault, const char *project,
                      const json_t *choice, struct session_policy *policy, struct error *err)
{
    const char *name = json_string_value(choice);
    text_replace(&policy->name, name);
    policy->document =
        name ? policies_get(database, project, name, err) : policies_normalize(choice, err);
    AUTO_POLICY struct policy *parsed =
        policy->document ? policy_parse(policy->document, err) : NULL;
    if (!parsed)
        return false;
    json_auto_t *needed = policy_needed_secrets(parsed);
    policy->secrets = vault_unseal(vault, project, needed, err);
    return policy->secrets && policy_check_secrets(parsed, policy->secrets, err);
}
