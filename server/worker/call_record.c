#include "server/worker/call_record.h"

#include "server/worker/events.h"
#include "server/worker/gate.h"

/* A copy of a call's parameters or result, less what is not to be kept. */
static json_t *recordable(const struct call *call, json_t *object)
{
    /* An operator who has just lost control may still be typing. */
    bool from_person = call->by_person || call->caller.role == ROLE_OPERATOR;
    if (call->private || (from_person && call->method->flags & METHOD_NESTS))
        return json_object();
    json_t *copy = json_copy(object);
    if (from_person) {
        json_object_del(copy, "text");
        json_object_del(copy, "keys");
        json_object_del(copy, "value");
        json_object_del(copy, "values");
    }
    return copy;
}

static json_t *call_event(const struct call *call)
{
    json_t *data = json_pack("{ss so ss*}", "method", call->method->name, "params",
                             recordable(call, call->params), "intent", call->intent);
    if (!call->private)
        json_object_set(data, "element", call->element);
    if (call->parent)
        json_object_set_new(data, "within", json_integer(call->parent->seq));
    return data;
}

bool call_pass_gate(struct call *call, struct error *err)
{
    if (call->method->flags & METHOD_QUIET)
        return gate_pass(call->worker, call->method, call->actor, NULL, NULL, err);
    if (!gate_pass(call->worker, call->method, call->actor, "call", call_event(call), err))
        return false;
    call->seq = events_seq(call->worker->events);
    return true;
}

/* A screenshot has its own event and frame, and so has each call inside a batch. */
static json_t *recordable_result(const struct call *call, json_t *result)
{
    json_t *copy = recordable(call, result);
    json_object_set(copy, "screenshot",
                    json_object_get(json_object_get(copy, "screenshot"), "seq"));
    json_object_del(copy, "results");
    return copy;
}

static json_t *recordable_error(const struct call *call, json_t *error)
{
    json_t *copy = json_copy(error);
    if (call->private)
        json_object_set_new(copy, "message", json_string("hidden by a private takeover"));
    return copy;
}

/* The `call` event of one that never passed the gate says so itself, for whoever reads it alone. */
static bool record_refused(struct call *call)
{
    struct error err;
    json_t *data = call_event(call);
    json_object_set_new(data, "performed", json_string("no"));
    return events_record(call->worker->events, "call", call->actor, data, &err);
}

void call_record_outcome(struct call *call, json_t *outcome)
{
    struct events *events = call->worker->events;
    if (call->method->flags & METHOD_QUIET || (!call->seq && !record_refused(call)))
        return;
    call->seq = call->seq ?: events_seq(events);
    json_t *result = json_object_get(outcome, "result");
    events_note(events, "result", call->actor,
                json_pack("{sI ss so* so*}", "call", (json_int_t)call->seq, "method",
                          call->method->name, "result",
                          result ? recordable_result(call, result) : NULL, "error",
                          recordable_error(call, json_object_get(outcome, "error"))));
}
