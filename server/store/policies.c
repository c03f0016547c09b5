#include "server/store/policies.h"

#include "policy/policy.h"
#include "server/store/vault.h"
#include "server/worker/methods.h"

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
    json_t *document = database_row(
        database, "SELECT document ->> 'policy' FROM policies WHERE project = ? AND name = ?",
        json_pack("[s s]", project, name), err);
    if (!document && err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "there is no policy named \"%.64s\"", name);
    return document;
}

json_t *policies_resolve(struct server *server, const char *project, const json_t *choice,
                         struct error *err)
{
    const char *name = json_string_value(choice);
    json_auto_t *document =
        name ? policies_get(server->database, project, name, err) : policies_normalize(choice, err);
    if (!document)
        return NULL;
    json_t *secrets =
        vault_unseal(server->vault, project, json_object_get(document, "secrets"), err);
    return secrets ? json_pack("{ss? sO so}", "name", name, "policy", document, "secrets", secrets)
                   : NULL;
}
