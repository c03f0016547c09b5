#include "server/worker/calls.h"

#include "common/text.h"
#include "server/worker/control.h"
#include "server/worker/lifecycle.h"
#include "server/worker/observe.h"
#include "server/worker/page_text.h"
#include "server/worker/ports.h"
#include "server/worker/runs.h"
#include "server/worker/volumes.h"

struct calls {
    struct worker *worker;
    struct jobs *jobs;
    TAILQ_HEAD(, call) all; /* oldest first */
    struct timer turn;      /* calls begin from here, never from inside whatever queued them */
    json_t *dialect_memory;
};

/* The shell runs one command at a time, whoever sends it, but a restart does not wait. Nor does a
 * call that is going to be refused. A person in control has another shell. */
static bool waits_for_shell(const struct calls *calls, struct call *call)
{
    struct error err;
    if (run_of(call->method) != run_shell || json_get_boolean(call->params, "restart", false) ||
        lifecycle_paused(calls->worker->lifecycle) || !call_allowed(call, &err))
        return false;
    bool is_earlier = true;
    const struct call *other;
    TAILQ_FOREACH(other, &calls->all, in_calls) {
        is_earlier &= other != call;
        if (other->method == call->method && other->by_person == call->by_person &&
            (is_earlier || other->phase == CALL_RUNNING))
            return true;
    }
    return false;
}

static bool call_may_begin(const struct calls *calls, struct call *call)
{
    if (call->phase != CALL_QUEUED || lifecycle_busy(calls->worker->lifecycle) ||
        waits_for_shell(calls, call))
        return false;
    if (call->method->flags & (METHOD_ACTS | METHOD_MANAGES) &&
        volumes_saving(calls->worker->volumes))
        return false;
    if (call->method->flags & METHOD_INPUT && page_text_is_reading(calls->worker->page_text))
        return false;
    if (call->parent || !(call->method->flags & METHOD_ORDERED))
        return true;
    /* A call that was running in the guest when it paused cannot finish until a later call resumes
     * it, so it must not block the queue. */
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
            calls_wake(calls);
            call_begin(call);
            return;
        }
}

struct calls *calls_new(struct worker *worker)
{
    struct calls *calls = NEW(struct calls);
    *calls = (struct calls){worker, jobs_new(LIMIT_CALL_REPEATS), .dialect_memory = json_object()};
    TAILQ_INIT(&calls->all);
    timer_init(&calls->turn, worker->loop, on_turn, calls);
    return calls;
}

json_t *calls_dialect_memory(const struct calls *calls)
{
    return calls->dialect_memory;
}

void calls_wake(struct calls *calls)
{
    timer_start(&calls->turn, 0);
}

void calls_add(struct calls *calls, struct call *call)
{
    TAILQ_INSERT_TAIL(&calls->all, call, in_calls);
    calls_wake(calls);
}

void calls_remove(struct calls *calls, struct call *call)
{
    TAILQ_REMOVE(&calls->all, call, in_calls);
    if (!TAILQ_EMPTY(&calls->all))
        calls_wake(calls);
}

static bool call_check(struct worker *worker, const struct method *method, json_t *params,
                       json_t *actor, struct error *err)
{
    struct token caller = token_from_actor(actor);
    if (worker->phase != WORKER_RUNNING)
        return error_set(err, ERROR_WRONG_STATE, "the session has ended");
    if (!token_check_role(&caller, method->roles, method->name, err))
        return false;
    if (!run_of(method))
        return error_set(err, ERROR_UNSUPPORTED, "this worker has no function for %s",
                         method->name);
    if (!method->fields)
        return true;
    return fields_check_within(method->fields, params, &worker->limits, err) &&
           observe_check(worker, params, err);
}

static bool asks_to_follow(const struct method *method, const json_t *params)
{
    return run_of(method) == run_process
               ? text_equal(json_get_string(params, "action", NULL), "follow")
               : run_of(method) == run_exec && json_get_boolean(params, "follow", false);
}

/* Counted for each token, so that an agent's flood cannot keep a person from taking over. Calls
 * that follow are counted apart, also while they wait for their turn. */
static bool calls_have_room(const struct calls *calls, const char *token_id, bool follows,
                            struct error *err)
{
    size_t count = 0;
    const struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        count += !call->parent && asks_to_follow(call->method, call->params) == follows &&
                 text_equal(call->caller.id, token_id);
    if (follows)
        return count < LIMIT_FOLLOWERS ||
               error_set(err, ERROR_RATE_LIMITED,
                         "%zu calls follow commands already; wait for one to end", count);
    return count < (size_t)calls->worker->limits.calls_in_flight ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%zu calls are in flight; wait for one to finish (limit calls_in_flight)",
                     count);
}

void calls_submit(struct worker *worker, const struct method *method, json_t *params,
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
        calls_have_room(worker->calls, caller.id, asks_to_follow(method, params), &err))
        call_new(worker, method, params, source)->job = job;
    else
        job_finish(job, call_refusal(&err), false);
}

bool calls_nest(struct call *parent, const char *name, json_t *params, const char *intent,
                void (*on_child)(struct call *parent, json_t *outcome), struct error *err)
{
    /* A vendor's tool may tell of downloads, whose list otherwise has a route of its own. */
    bool lists_downloads =
        run_of(parent->method) == run_dialect && text_equal(name, "download_list");
    const struct method *method =
        lists_downloads ? method_find(name) : method_find_public(name, err);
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

struct call *calls_awaited(struct calls *calls, const struct waiter *waiter)
{
    struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (call->job && call->job == waiter->job)
            break;
    return call;
}

void calls_leave(struct calls *calls, struct waiter *waiter)
{
    struct call *call = calls_awaited(calls, waiter);
    if (!waiter_leave(waiter))
        return;
    bool asking = call->approval || (call->child && call->child->approval);
    if (asking || call->phase < CALL_RUNNING || call->method->flags & METHOD_WAITS || call->raw_io)
        call_fail(call, ERROR(ERROR_CANCELLED, "its client left"));
}

bool calls_busy(const struct calls *calls)
{
    const struct call *call;
    TAILQ_FOREACH(call, &calls->all, in_calls)
        if (call_is_driving(call))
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
        call_cut_short(call, why);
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
        call_cut_short(call, &err);
    ports_check(calls->worker->ports);
    calls_wake(calls);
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
