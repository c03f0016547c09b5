#include "server/worker/gate.h"

#include "server/worker/control.h"
#include "server/worker/events.h"
#include "server/worker/lifecycle.h"

/* A policy that confirms any action closes CDP, which could do the same without approval. */
static bool confirms_nothing(const struct policy *policy, struct error *err)
{
    for (const struct method *method = METHODS; method->name; method++)
        if (method->flags & METHOD_ACTS && !(method->flags & METHOD_SHELL) &&
            policy_confirms(policy, method->name))
            return error_set(err, ERROR_POLICY_DENIED,
                             "CDP is closed, because the policy confirms \"%s\"", method->name);
    return true;
}

bool gate_policy_allows(const struct policy *policy, unsigned flags, struct error *err)
{
    if (flags & METHOD_SHELL && !policy_allows_shell(policy))
        return error_set(err, ERROR_POLICY_DENIED, "this session's policy has \"shell\": false");
    if (flags & METHOD_PORTS && !policy_allows_ports(policy))
        return error_set(err, ERROR_POLICY_DENIED,
                         "this session's policy opens no ports; it needs \"ports\": \"allow\"");
    return !(flags & METHOD_RAW) || confirms_nothing(policy, err);
}

bool gate_allows(struct worker *worker, const struct method *method, unsigned flags,
                 const struct token *caller, struct error *err)
{
    /* A call that a person must approve does nothing unseen. */
    bool confirmed = flags & METHOD_RAW && policy_confirms(worker->policy, method->name);
    return token_check_role(caller, method->roles, method->name, err) &&
           control_allows(worker->control, caller, flags, err) &&
           gate_policy_allows(worker->policy, confirmed ? flags & ~METHOD_RAW : flags, err);
}

bool gate_pass(struct worker *worker, const struct method *method, json_t *actor, const char *type,
               json_t *data, struct error *err)
{
    json_auto_t *event = data;
    struct token caller = token_from_actor(actor);
    unsigned flags = method->flags;
    return (flags & METHOD_AT_REST || lifecycle_check_running(worker->lifecycle, err)) &&
           gate_allows(worker, method, flags, &caller, err) &&
           (!(flags & METHOD_INPUT) || events_check_screen(worker->events, err)) &&
           (!type || events_record(worker->events, type, actor, STEAL(event), err));
}
