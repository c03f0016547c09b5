#include "server/daemon/store/policies.h"

#include "common/limits.h"
#include "common/text.h"
#include "policy/document.h"
#include "policy/policy.h"
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tables.h"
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

static bool resolve_extensions(struct database *database, const char *project, const json_t *names,
                               struct session_policy *policy, struct error *err)
{
    static const char *const NEEDED[] = {"name", "id", "hash", "title", "version", "injects"};
    if (json_array_size(names) > LIMIT_EXTENSIONS)
        return error_set(err, ERROR_TOO_LARGE, "a session may have %d extensions at most",
                         LIMIT_EXTENSIONS);
    json_auto_t *by_name = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_auto_t *stored = store_find_extension(database, project, name, err);
        if (!stored)
            return error_prefix(err, "the policy's \"extensions\"");
        json_t *extension = json_object();
        for (size_t j = 0; j < ARRAY_SIZE(NEEDED); j++)
            json_object_set(extension, NEEDED[j], json_object_get(stored, NEEDED[j]));
        json_object_set_new(by_name, name, extension);
    }
    policy->extensions = json_object_size(by_name) > 0 ? json_array() : NULL;
    const char *name;
    json_t *extension;
    json_object_foreach(by_name, name, extension)
        json_array_append(policy->extensions, extension);
    return true;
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
    return policy->secrets && policy_check_secrets(parsed, policy->secrets, err) &&
           resolve_extensions(database, project, policy_extensions(parsed), policy, err);
}
