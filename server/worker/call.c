#include "server/worker/call.h"

#include "common/text.h"
#include "policy/policy.h"
#include "server/protocol/jobs.h"
#include "server/worker/approvals.h"
#include "server/worker/call_record.h"
#include "server/worker/calls.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/clients.h"
#include "server/worker/control.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/element.h"
#include "server/worker/gate.h"
#include "server/worker/lifecycle.h"
#include "server/worker/observe.h"
#include "server/worker/runs.h"
#include "server/worker/secrets.h"
#include "server/worker/settling.h"
#include "server/worker/timings.h"
#include "server/worker/typing.h"

bool call_in_dialect(const struct call *call)
{
    return call->parent && !text_equal(call->parent->method->name, "batch");
}

static void call_free(struct call *call)
{
    settling_call_ran(call);
    stream_close(call->guest, NULL);
    mirror_sync_cancel(call->sync);
    settle_cancel(call->settle);
    cdp_cancel(call->cdp);
    cdp_cancel(call->upload);
    typing_free(call->typing);
    if (call->download)
        downloads_cancel(call->download);
    if (call->approval)
        approval_cancel(call->approval);
    if (call->free_state)
        call->free_state(call->state);
    if (call->parent)
        call->parent->child = NULL;
    sleep_release(&call->hold);
    timer_free(&call->timer);
    calls_remove(call->worker->calls, call);
    json_decref(call->params);
    json_decref(call->actor);
    json_decref(call->rpc_id);
    json_decref(call->result);
    json_decref(call->element);
    json_decref(call->unsettled);
    json_decref(call->public_outcome);
    free(call->intent);
    free(call->approved);
    free(call);
}

bool call_is_driving(const struct call *call)
{
    unsigned flags = call->method->flags;
    bool housekeeping = flags & METHOD_HIDDEN && flags & METHOD_QUIET;
    return call->caller.role & ROLES_AUTOMATE && !housekeeping;
}

bool call_may_be_root(const struct call *call, struct error *err)
{
    return call->caller.role == ROLE_ADMIN || policy_allows_sudo(call->worker->policy) ||
           error_set(err, ERROR_FORBIDDEN,
                     "the user root is for admins, unless the session's policy has \"sudo\": true");
}

bool call_client_congested(const struct call *call)
{
    return call->raw_io ? stream_congested(call->raw_io->stream)
                        : call->client && client_congested(call->client);
}

static void add_notices(struct call *call, json_t *body)
{
    struct worker *worker = call->worker;
    bool in_batch = call->parent && text_equal(call->parent->method->name, "batch");
    bool only_watches = call->caller.role != ROLE_AGENT &&
                        !(call->method->flags & (METHOD_ACTS | METHOD_NESTS | METHOD_WAITS));
    if (json_array_size(worker->notices) == 0 || !call_is_driving(call) || call->raw_io ||
        in_batch || call->by_person || only_watches)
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
    if (result || !call->parent || call->parent->on_child)
        add_notices(call, result ? result : json_object_get(outcome, "error"));
    if (call_is_driving(call))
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
    if (running && !(call->method->flags & (METHOD_QUIET | METHOD_NESTS)))
        result = secrets_mask_result(call, result);
    if (running && observe_wanted(call)) {
        call->phase = CALL_OBSERVING;
        call->result = result;
        timer_stop(&call->timer);
        settling_call_ran(call);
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
    return !refused ? "unknown" : call->cut_short ? "partly" : "no";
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
        call->child->cut_short |= call->cut_short;
        call_fail(call->child, err);
    }
    const char *performed = how_far(call, err->code);
    if (call->approved && text_equal(performed, "no"))
        approvals_note_failure(call->worker->approvals, call->approved, err->message);
    json_t *outcome = failure(err, performed);
    if (call->on_fail)
        call->on_fail(call, json_object_get(outcome, "error"));
    call_end(call, outcome, !text_equal(performed, "no"));
}

void call_cut_short(struct call *call, const struct error *err)
{
    call->cut_short = true;
    call_fail(call, err);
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

void raw_io_answer(struct raw_io *raw_io, json_t *head)
{
    raw_io->answered = true;
    stream_send_json(raw_io->stream, head);
}

void raw_io_send(struct raw_io *raw_io, const char *type, const struct buffer *bytes)
{
    raw_io_answer(raw_io, json_pack("{ss sI}", "type", type, "size", (json_int_t)bytes->length));
    stream_write(raw_io->stream, bytes->data, bytes->length);
}

bool call_allowed(struct call *call, struct error *err)
{
    struct worker *worker = call->worker;
    unsigned flags = call->phase == CALL_OBSERVING ? METHOD_SEES : call->method->flags;
    if (call->phase == CALL_RUNNING && flags & METHOD_MANAGES)
        return true;
    if (call->by_person && flags & METHOD_ACTS && !control_held(worker->control))
        return error_set(err, ERROR_CANCELLED, "control was handed back");
    /* A takeover freezes a running command, so its call need not end. */
    if (call->phase == CALL_RUNNING && flags & METHOD_FREEZES && !call->by_person)
        return gate_policy_allows(worker->policy, flags, err);
    return gate_allows(worker, call->method, flags, &call->caller, err);
}

/* A call sent right behind a takeover is queued before that takes effect, so this runs both when
 * the call is made and when it runs. */
static void call_note_control(struct call *call)
{
    const struct control *control = call->worker->control;
    call->by_person |= control_holds(control, &call->caller);
    call->private |= call->by_person && control_private(control);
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
    if (!call_allowed(call, &err) || !call_has_guest(call, &err) ||
        !settling_check_click(call, &err) || !call_pass_gate(call, &err)) {
        call_fail(call, &err);
        return;
    }
    call->phase = CALL_RUNNING;
    if (call->method->flags & METHOD_ACTS)
        worker->last_mark = settle_mark(worker->settle);
    call->mark = worker->last_mark;
    settling_call_runs(call);
    run_of(call->method)(call);
}

static void on_confirmed(void *owner, const struct decision *decision)
{
    struct call *call = owner;
    const struct error *refusal = decision->refusal;
    call->approval = NULL;
    if (refusal) {
        if (call->on_denied && !decision->expired && !decision->cancelled)
            call->on_denied(call);
        call_fail(call, refusal);
        return;
    }
    call->approved = xstrdup(decision->approval);
    call->looked_up = false;
    call->phase = CALL_QUEUED;
    calls_wake(call->worker->calls);
}

/* A method is also confirmed if the policy names one whose work it does. */
static bool is_confirmed(const struct policy *policy, const struct method *method)
{
    static const struct {
        const char *method, *like[3];
    } ALIKE[] = {
        {"fill", {"click", "type", "key"}},
        {"select", {"click", "type", "key"}},
        {"upload", {"click", "type", "key"}},
        {"dialog", {"click", "type", "key"}},
        {"scroll_to", {"scroll"}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(ALIKE); i++)
        for (size_t j = 0; j < ARRAY_SIZE(ALIKE[i].like) && ALIKE[i].like[j]; j++)
            if (text_equal(method->name, ALIKE[i].method) &&
                policy_confirms(policy, ALIKE[i].like[j]))
                return true;
    return policy_confirms(policy, method->name) ||
           (method->flags & METHOD_PORTS && policy_confirms_ports(policy)) ||
           (method->flags & METHOD_AS_EXEC && policy_confirms(policy, "exec"));
}

bool call_needs_confirming(const struct call *call)
{
    const struct policy *policy = call->worker->policy;
    /* What is typed to a running shell is a command. */
    bool types = run_of(call->method) == run_process && json_object_get(call->params, "text");
    return !call->approved &&
           (is_confirmed(policy, call->method) || (types && policy_confirms(policy, "exec"))) &&
           !control_holds(call->worker->control, &call->caller);
}

static void on_followed(void *owner, const struct settle_result *result, const struct error *why)
{
    struct call *call = owner;
    struct error err;
    call->settle = NULL;
    if (why || !settling_check_wait(call, result, &err)) {
        call_fail(call, why ? why : &err);
        return;
    }
    call->followed = true;
    call->phase = CALL_QUEUED;
    calls_wake(call->worker->calls);
}

static void on_awake(void *owner, const struct error *err)
{
    struct call *call = owner;
    if (err) {
        call_fail(call, err);
        return;
    }
    call->phase = CALL_QUEUED;
    calls_wake(call->worker->calls);
}

/* A call that is going to be refused wakes nothing. */
static bool waits_to_wake(struct call *call)
{
    unsigned flags = call->method->flags;
    return session_record_wakes(&call->worker->order.session) &&
           (!(flags & METHOD_AT_REST) || flags & METHOD_WAKES) &&
           call_allowed(call, &(struct error){0}) &&
           !sleep_hold(call->worker, &call->hold, call->actor, on_awake, call);
}

void call_begin(struct call *call)
{
    struct error err;
    if (waits_to_wake(call)) {
        call->phase = CALL_HELD_BACK;
        return;
    }
    if (!call->followed && settling_must_wait(call) && call_allowed(call, &err) &&
        lifecycle_check_running(call->worker->lifecycle, &err)) {
        call->phase = CALL_HELD_BACK;
        call->settle = settle_wait(call->worker->settle, SETTLE_UNTIL_SETTLED, 0,
                                   SETTLE_DEFAULT_TIMEOUT, on_followed, call);
        return;
    }
    if (element_wanted(call) && !call->looked_up && call_allowed(call, &err) &&
        call_has_guest(call, &err)) {
        element_look_up(call);
        return;
    }
    call->phase = CALL_CONFIRMING;
    if (!call_needs_confirming(call) || !call_allowed(call, &err) || !call_has_guest(call, &err)) {
        call_run(call);
        return;
    }
    call->approval = approval_ask(call->worker->approvals, call->actor,
                                  json_pack("{ss ss sO sO* ss*}", "kind", "method", "method",
                                            call->method->name, "params", call->params, "element",
                                            call->element, "message", call->intent),
                                  on_confirmed, call, &err);
    if (!call->approval)
        call_fail(call, &err);
}

struct call *call_new(struct worker *worker, const struct method *method, json_t *params,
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
        .raw_io = source->raw_io,
    };
    call_note_control(call);
    timer_init(&call->timer, worker->loop, on_call_timer, call);
    calls_add(worker->calls, call);
    return call;
}
