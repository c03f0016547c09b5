#include "server/worker/daemon_request.h"

#include "common/text.h"
#include "server/worker/events.h"
#include "server/worker/expiry.h"
#include "server/worker/runs.h"
#include "server/worker/sleep.h"

#include <inttypes.h>

struct stream *daemon_request_open(const struct call *call, const char *op,
                                   const struct stream_ops *ops, void *owner, struct error *err)
{
    struct worker *worker = call->worker;
    if (!worker->server) {
        error_set(err, ERROR_CANCELLED, "the server stopped");
        return NULL;
    }
    return stream_open(worker->server,
                       json_pack("{ss ss sO ss sI ss*}", "op", op, "method", call->method->name,
                                 "params", call->params, "token_id", call->caller.id, "seq",
                                 (json_int_t)call->seq, "warrant", worker->order.policy.id),
                       ops, owner);
}

static void on_snapshot(void *owner, json_t *snapshot, const struct error *err)
{
    struct call *call = owner;
    if (snapshot)
        events_note(call->worker->events, "snapshot.created", call->actor,
                    json_pack("{sO* sO* sI}", "id", json_object_get(snapshot, "id"), "name",
                              json_object_get(snapshot, "name"), "call", (json_int_t)call->seq));
    call_on_result(call, snapshot, err);
}

/* The children's URLs hold tokens, which are for the caller alone. */
static void on_children(void *owner, json_t *children, const struct error *err)
{
    struct call *call = owner;
    if (children) {
        json_t *ids = json_array(), *child;
        size_t index;
        json_array_foreach(json_object_get(children, "items"), index, child)
            json_array_append(ids, json_object_get(child, "id"));
        call->public_outcome = json_pack("{s{sO}}", "result", "children", ids);
        events_note(call->worker->events, "session.forked", call->actor,
                    json_pack("{so sI}", "children", ids, "call", (json_int_t)call->seq));
    }
    call_on_result(call, children, err);
}

void daemon_request_ask(struct call *call, const char *op, const struct stream_ops *ops)
{
    struct error err;
    call->guest = daemon_request_open(call, op, ops, call, &err);
    if (!call->guest)
        call_fail(call, &err);
}

void daemon_request_deliver(struct call *call)
{
    static const struct stream_ops SNAPSHOT = {.on_close = on_snapshot};
    static const struct stream_ops FORK = {.on_close = on_children};
    daemon_request_ask(call, "deliver", text_equal(call->method->name, "fork") ? &FORK : &SNAPSHOT);
}

static json_t *extend(struct call *call, struct error *err)
{
    struct worker *worker = call->worker;
    int64_t most_s = howmany(expiry_most_ms(worker->expiry), 1000);
    int64_t ttl_s = json_get_integer(call->params, "ttl_s", 0);
    json_auto_t *before = expiry_describe(worker->expiry);
    /* Whoever asks for more time does not mean the session to end as idle within it. */
    int64_t least_s = sleep_is_enabled(worker) ? 0 : ttl_s;
    int64_t idle_s = json_get_integer(call->params, "idle_timeout_s",
                                      MAX(least_s, json_get_integer(before, "idle_timeout_s", 0)));
    if (json_get_boolean(call->params, "clamp", false))
        ttl_s = MIN(ttl_s, most_s);
    if (ttl_s > most_s) {
        error_set(err, ERROR_TOO_LARGE,
                  "a session lives %" PRId64 " s at most, so ttl_s may now be %" PRId64
                  " (limit session_ttl_s)",
                  worker->limits.session_ttl_s, most_s);
        return NULL;
    }
    expiry_set(worker->expiry, ttl_s * 1000, idle_s * 1000);
    json_t *limits = expiry_describe(worker->expiry);
    events_note(worker->events, "session.extended", call->actor, json_incref(limits));
    worker_report(worker);
    return limits;
}

static void on_extension(void *owner, json_t *result, const struct error *refusal)
{
    struct error err;
    json_auto_t *limits = refusal ? NULL : extend(owner, &err);
    call_on_result(owner, limits, refusal || limits ? refusal : &err);
}

void run_extend(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_extension};
    if (json_get_integer(call->params, "ttl_s", 0) ||
        json_get_integer(call->params, "idle_timeout_s", 0))
        daemon_request_ask(call, "permit", &OPS);
    else
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give ttl_s, idle_timeout_s or both"));
}
