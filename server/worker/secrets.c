#include "server/worker/secrets.h"

#include "policy/secret.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/events.h"

void secrets_take(struct worker *worker, const json_t *documents)
{
    json_auto_t *before = worker->secrets;
    worker->secrets = json_array();
    const char *name;
    json_t *document;
    json_object_foreach((json_t *)documents, name, document)
        if (!secret_is_for_proxy(document))
            json_array_append_new(worker->secrets, secret_describe(name, document));

    AUTO_FREE char *advice = proxy_explain_secrets(worker->proxy);
    if (advice && !json_equal(before, worker->secrets))
        worker_notice(worker, json_pack("{ss so}", "type", "secret.available", "message",
                                        json_lossy_text(advice)));
}

void secrets_tell_guest(struct worker *worker)
{
    worker_tell_guest(worker, json_pack("{ss sO}", "op", "secrets", "items", worker->secrets));
}

void secrets_add_environment(const struct worker *worker, json_t *params)
{
    if (json_array_size(worker->secrets) == 0)
        return;
    json_t *environment = json_object(), *secret;
    size_t index;
    json_array_foreach(worker->secrets, index, secret)
        json_object_set(environment, json_get_string(secret, "placeholder", ""),
                        json_object_get(secret, "placeholder"));
    json_object_update(environment, json_object_get(params, "env"));
    json_object_set_new(params, "env", environment);
}

json_t *secrets_mask(struct worker *worker, json_t *value)
{
    json_t *masked = proxy_scrubbed(worker->proxy, value);
    if (!masked)
        return value;
    json_decref(value);
    return masked;
}

json_t *secrets_mask_result(struct call *call, json_t *result)
{
    json_auto_t *given = result;
    json_t *shown = secrets_mask(call->worker, json_incref(given));
    if (shown == given && !call->masked)
        return shown;
    static const char MESSAGE[] = "The result held the value of a secret, which is masked with "
                                  "asterisks. The computer's own files are unchanged.";
    events_note(call->worker->events, "secret.masked", NULL,
                json_pack("{sI ss}", "call", (json_int_t)call->seq, "message", MESSAGE));
    worker_notice(call->worker, json_pack("{ss ss}", "type", "secret.masked", "message", MESSAGE));
    return shown;
}
