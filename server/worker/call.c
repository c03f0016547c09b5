#include "server/worker/call.h"

#include "common/limits.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/cdp/cdp.h"
#include "server/downloads/downloads.h"
#include "server/egress/proxy.h"
#include "server/screen/settle.h"
#include "server/worker/approvals.h"
#include "server/worker/call_record.h"
#include "server/worker/control.h"
#include "server/worker/lifecycle.h"
#include "server/worker/observe.h"
#include "server/worker/timings.h"

struct calls {
    struct worker *worker;
    struct jobs *jobs;
    TAILQ_HEAD(, call) all; /* oldest first */
    struct timer turn;      /* calls begin from here, never from inside whatever queued them */
};

static void call_free(struct call *call)
{
    struct calls *calls = call->worker->calls;
    stream_close(call->guest, NULL);
    mirror_sync_cancel(call->sync);
    settle_cancel(call->settle);
    if (call->cdp)
        cdp_cancel(call->cdp);
    if (call->download)
        downloads_cancel(call->download);
    if (call->approval)
        approval_cancel(call->approval);
    if (call->free_state)
        call->free_state(call->state);
    if (call->parent)
        call->parent->child = NULL;
    timer_free(&call->timer);
    TAILQ_REMOVE(&calls->all, call, in_calls);
    if (!TAILQ_EMPTY(&calls->all))
        timer_start(&calls->turn, 0);
    json_decref(call->params);
    json_decref(call->actor);
    json_decref(call->rpc_id);
    json_decref(call->result);
    json_decref(call->public_outcome);
    free(call->intent);
    free(call);
}

/* Whether this is a driver's own use of the session, as opposed to someone watching it. */
static bool call_drives(const struct call *call)
{
    unsigned flags = call->method->flags;
    bool housekeeping = flags & METHOD_HIDDEN && flags & METHOD_QUIET;
    return call->caller.role & (ROLE_AGENT | ROLE_ADMIN) && !housekeeping;
}

static void add_notices(struct call *call, json_t *body)
{
    struct worker *worker = call->worker;
    bool in_batch = call->parent && text_equal(call->parent->method->name, "batch");
    bool looks_on = call->caller.role != ROLE_AGENT &&
                    !(call->method->flags & (METHOD_ACTS | METHOD_NESTS | METHOD_WAITS));
    if (json_array_size(worker->notices) == 0 || !call_drives(call) || call->port || in_batch ||
        call->personal || looks_on)
        return;
    if (!json_is_array(json_object_get(body, "notices")))
        json_object_set_new(body, "notices", json_array());
    json_array_extend(json_object_get(body, "notices"), worker->notices);
    json_array_clear(worker->notices);
}

static void call_end(struct call *call, json_t *outcome, bool performed)
{
    call_record_outcome(call, call->public_outcome ? call->public_outcome : outcome);
    timings_note(call->worker->timings, call->method->name, call->started_ns, outcome);
    json_t *result = json_object_get(outcome, "result");
    if (result || !call->parent)
        add_notices(call, result ? result : json_object_get(outcome, "error"));
    if (call_drives(call))
        worker_touch(call->worker);

    struct job *job = call->job;
    struct call *parent = call->parent;
    call_free(call);
    if (job) {
        job_finish(job, outcome, performed);
        return;
    }
    if (parent->on_child)
        parent->on_child(parent, outcome);
    json_decref(outcome);
}

void call_finish(struct call *call, json_t *result)
{
    result = result ? result : json_object();
    /* A typed secret is in the guest, and could come back as text. */
    bool running = call->phase == CALL_RUNNING;
    if (running && call->worker->has_secrets &&
        !(call->method->flags & (METHOD_QUIET | METHOD_NESTS)))
        proxy_scrub_json(call->worker->proxy, result);
    if (running && observe_wanted(call)) {
        call->phase = CALL_OBSERVING;
        call->result = result;
        timer_stop(&call->timer);
        observe_after(call);
    } else {
        call_end(call, json_pack("{so}", "result", result), true);
    }
}

static const char *how_far(const struct call *call, enum error_code code)
{
    if (call->phase < CALL_RUNNING ||
        !(call->method->flags & (METHOD_ACTS | METHOD_NESTS | METHOD_MANAGES)))
        return "no";
    if (call->phase == CALL_OBSERVING || code == ERROR_CANCELLED || code == ERROR_HUMAN_IN_CONTROL)
        return "partly";
    bool refused = error_http_status(code) < 500 && call->worker->phase != WORKER_ENDED;
    return refused ? "no" : "unknown";
}

static json_t *failure(const struct error *err, const char *performed)
{
    json_t *outcome = outcome_of_error(err);
    json_object_set_new(json_object_get(outcome, "error"), "performed", json_string(performed));
    return outcome;
}

json_t *call_refusal(const struct error *err)
{
    return failure(err, "no");
}

void call_fail(struct call *call, const struct error *err)
{
    if (call->child) {
        call->on_child = NULL;
        call_fail(call->child, err);
    }
    const char *performed = how_far(call, err->code);
    call_end(call, failure(err, performed), !text_equal(performed, "no"));
}

void call_on_result(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    call->guest = NULL;
    call->cdp = NULL;
    call->download = NULL;
    if (err)
        call_fail(call, err);
    else
        call_finish(call, json_copy(result));
}

void call_guest(struct call *call, const char *op, json_t *params, const struct stream_ops *ops)
{
    json_t *head = json_pack("{ss}", "op", op);
    json_object_update_missing(head, params);
    call->guest = stream_open(call->worker->guest, head, ops, call);
}

static void on_call_timer(void *owner)
{
    struct call *call = owner;
    call->on_timer(call);
}

void call_set_timer(struct call *call, uint64_t ms, void (*on_timer)(struct call *call))
{
    call->on_timer = on_timer;
    timer_start(&call->timer, ms);
}

void port_answer(struct port *port, json_t *head)
{
    port->answered = true;
    stream_send_json(port->stream, head);
}

void port_send(struct port *port, const char *type, const struct buffer *bytes)
{
    port_answer(port, json_pack("{ss sI}", "type", type, "size", (json_int_t)bytes->length));
    stream_write(port->stream, bytes->data, bytes->length);
}

static bool call_allowed(struct call *call, struct error *err)
{
    struct worker *worker = call->worker;
    unsigned flags = call->phase == CALL_OBSERVING ? METHOD_SEES : call->method->flags;
    if (call->phase == CALL_RUNNING && flags & METHOD_MANAGES)
        return true;
    bool frozen = call->phase == CALL_RUNNING && flags & METHOD_FREEZES && !call->personal;
    if (call->personal && flags & METHOD_ACTS && !control_held(worker->control))
        return error_set(err, ERROR_CANCELLED, "control was handed back");
    if (!frozen && !control_allows(worker->control, &call->caller, flags, err))
        return false;
    return !(flags & METHOD_SHELL) || policy_allows_shell(worker->policy) ||
           error_set(err, ERROR_POLICY_DENIED, "this session's policy has \"shell\": false");
}

/* A call sent right behind a takeover is queued before that takes effect, so this is asked twice.
 */
static void call_note_control(struct call *call)
{
    const struct control *control = call->worker->control;
    call->personal |= control_holds(control, &call->caller);
    call->private |= call->personal && control_private(control);
}

static bool call_has_guest(const struct call *call, struct error *err)
{
    return call->method->flags & METHOD_AT_REST ||
           lifecycle_check_running(call->worker->lifecycle, err);
}

static void call_run(struct call *call)
{
    struct worker *worker = call->worker;
    struct error err;
    call_note_control(call);
    if (!call_allowed(call, &err) || !call_has_guest(call, &err) || !call_record(call, &err)) {
        call_fail(call, &err);
        return;
    }
    call->phase = CALL_RUNNING;
    if (call->method->flags & METHOD_ACTS)
        worker->last_mark = settle_mark(worker->settle);
    call->mark = worker->last_mark;
    call->method->run(call);
}

static void on_confirmed(void *owner, const struct decision *decision)
{
    struct call *call = owner;
    const struct error *refusal = decision->refusal;
    call->approval = NULL;
    if (refusal) {
        call_fail(call, refusal);
        return;
    }
    call->confirmed = true;
    call->phase = CALL_QUEUED;
    timer_start(&call->worker->calls->turn, 0);
}

static bool needs_confirming(const struct call *call)
{
    const struct method *method = call->method;
    return !call->confirmed &&
           policy_confirms(call->worker->policy,
                           method->flags & METHOD_AS_EXEC ? "exec" : method->name) &&
           !control_holds(call->worker->control, &call->caller);
}

static void call_begin(struct call *call)
{
    struct error err;
    call->phase = CALL_CONFIRMING;
    if (!needs_confirming(call) || !call_allowed(call, &err) || !call_has_guest(call, &err)) {
        call_run(call);
        return;
    }
    call->approval =
        approval_ask(call->worker->approvals, call->actor,
                     json_pack("{ss ss sO ss*}", "kind", "method", "method", call->method->name,
                               "params", call->params, "message", call->intent),
                     on_confirmed, call, &err);
    if (!call->approval)
        call_fail(call, &err);
}

static bool call_may_begin(const struct calls *calls, const struct call *call)
{
    if (call->phase != CALL_QUEUED || lifecycle_busy(calls->worker->lifecycle))
        return false;
    if (call->parent || !(call->method->flags & METHOD_ORDERED))
        return true;
    /* What a pause caught in the guest cannot finish until a later call resumes it. */
    bool paused = lifecycle_paused(calls->worker->lifecycle);
    for (struct call *earlier = TAILQ_FIRST(&calls->all); earlier != call;
         earlier = TAILQ_NEXT(earlier, in_calls))
        if (earlier->method->flags & METHOD_ORDERED &&
            !(paused && earlier->phase >= CALL_RUNNING &&
              !(earlier->method->flags & METHOD_AT_REST)) &&
            text_equal(earlier->caller.id, call->caller.id))
            return false;
    return true;
}

/* One at a time, because beginning a call may end others. */
static void on_turn(void *owner)
{
    struct calls *calls = owner;
    struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (call_may_begin(calls, call)) {
            timer_start(&calls->turn, 0);
            call_begin(call);
            return;
        }
}

struct calls *calls_new(struct worker *worker)
{
    struct calls *calls = NEW(struct calls);
    *calls = (struct calls){worker, jobs_new(LIMIT_CALL_REPEATS)};
    TAILQ_INIT(&calls->all);
    timer_init(&calls->turn, worker->loop, on_turn, calls);
    return calls;
}

static bool call_check(struct worker *worker, const struct method *method, json_t *params,
                       json_t *actor, struct error *err)
{
    struct token caller = token_from_actor(actor);
    if (worker->phase != WORKER_RUNNING)
        return error_set(err, ERROR_WRONG_STATE, "the session has ended");
    if (!token_check_role(&caller, method->roles, method->name, err))
        return false;
    if (!method->fields)
        return true;
    return fields_check_within(method->fields, params, &worker->limits, err) &&
           observe_check(worker, params, err);
}

static struct call *call_new(struct worker *worker, const struct method *method, json_t *params,
                             const struct call_source *source)
{
    struct call *call = NEW(struct call);
    *call = (struct call){
        .worker = worker,
        .method = method,
        .started_ns = uv_hrtime(),
        .params = json_incref(params),
        .actor = json_incref(source->actor),
        .rpc_id = json_incref(source->rpc_id),
        .caller = token_from_actor(source->actor),
        .client = source->client,
        .port = source->port,
    };
    call_note_control(call);
    timer_init(&call->timer, worker->loop, on_call_timer, call);
    TAILQ_INSERT_TAIL(&worker->calls->all, call, in_calls);
    timer_start(&worker->calls->turn, 0);
    return call;
}

/* Counted for each token, so that an agent's flood cannot keep a person from taking over. */
static bool calls_have_room(const struct calls *calls, const char *token_id, struct error *err)
{
    size_t count = 0;
    const struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        count += !call->parent && text_equal(call->caller.id, token_id);
    return count < (size_t)calls->worker->limits.calls_in_flight ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%zu calls are in flight; wait for one to finish (limit calls_in_flight)",
                     count);
}

void call_submit(struct worker *worker, const struct method *method, json_t *params,
                 const struct call_source *source, struct waiter *waiter)
{
    struct token caller = token_from_actor(source->actor);
    /* A fork's result holds tokens, which its session's own token, of the same subject, may not
     * see.
     */
    AUTO_FREE char *scope = method->flags & METHOD_MANAGES
                                ? xstrdup(caller.id)
                                : xasprintf("%s %s", role_name(caller.role), caller.subject);
    json_auto_t *request = json_pack("[s O]", method->name, params);
    struct job *job = jobs_join(worker->calls->jobs, scope, source->key, request, waiter);
    if (!job)
        return;
    struct error err;
    if (call_check(worker, method, params, source->actor, &err) &&
        calls_have_room(worker->calls, caller.id, &err))
        call_new(worker, method, params, source)->job = job;
    else
        job_finish(job, call_refusal(&err), false);
}

bool call_nest(struct call *parent, const char *name, json_t *params, const char *intent,
               void (*on_child)(struct call *parent, json_t *outcome), struct error *err)
{
    const struct method *method = method_find_public(name, err);
    if (method &&
        (method->flags & (METHOD_NESTS | METHOD_MANAGES) || method->roles == ROLES_OPERATE))
        return error_set(err, ERROR_BAD_REQUEST, "%s cannot be inside a batch", name);
    if (method && method->flags & METHOD_ACTS && parent->interrupted)
        return error_set(err, ERROR_HUMAN_IN_CONTROL,
                         "a person took over since this was sent; look at the screen again");
    if (!method || !call_check(parent->worker, method, params, parent->actor, err))
        return false;
    struct call_source source = {parent->actor, .client = parent->client, .rpc_id = parent->rpc_id};
    parent->on_child = on_child;
    parent->child = call_new(parent->worker, method, params, &source);
    parent->child->parent = parent;
    parent->child->intent = intent ? xstrdup(intent) : NULL;
    return true;
}

struct call *call_awaited(struct calls *calls, const struct waiter *waiter)
{
    struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (call->job && call->job == waiter->job)
            break;
    return call;
}

void call_leave(struct calls *calls, struct waiter *waiter)
{
    struct call *call = call_awaited(calls, waiter);
    if (!waiter_leave(waiter))
        return;
    bool asking = call->approval || (call->child && call->child->approval);
    if (asking || call->phase < CALL_RUNNING || call->method->flags & METHOD_WAITS || call->port)
        call_fail(call, ERROR(ERROR_CANCELLED, "its client left"));
}

bool calls_busy(const struct calls *calls)
{
    const struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (call_drives(call))
            break;
    return call;
}

size_t calls_count_running(const struct calls *calls, bool (*such)(const struct call *call))
{
    size_t count = 0;
    const struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        count += call->phase == CALL_RUNNING && such(call);
    return count;
}

void calls_fail_all(struct calls *calls, const struct error *why)
{
    while (!TAILQ_EMPTY(&calls->all))
        call_fail(TAILQ_FIRST(&calls->all), why);
}

static struct call *first_on_guest(struct calls *calls)
{
    struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (call->phase > CALL_QUEUED && !(call->method->flags & METHOD_AT_REST))
            break;
    return call;
}

void calls_fail_running(struct calls *calls, const struct error *why)
{
    for (struct call *call; (call = first_on_guest(calls));)
        call_fail(call, why);
}

static struct call *first_forbidden(struct calls *calls, struct error *err)
{
    struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (!call_allowed(call, err))
            break;
    return call;
}

void calls_check(struct calls *calls)
{
    struct error err;
    struct call *call;
    while ((call = first_forbidden(calls, &err)))
        call_fail(call, &err);
    timer_start(&calls->turn, 0);
    TAILQ_FOREACH(call, &calls->all, in_calls) {
        call->interrupted |= control_held(calls->worker->control) &&
                             !control_holds(calls->worker->control, &call->caller);
        if (call->on_flow)
            call->on_flow(call);
    }
}

void calls_flow(struct calls *calls, const struct client *client)
{
    struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (call->client == client && call->on_flow)
            call->on_flow(call);
}

void calls_forget_client(struct calls *calls, const struct client *client)
{
    struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls) {
        if (call->client != client)
            continue;
        call->client = NULL;
        if (call->on_flow)
            call->on_flow(call);
    }
}
