/* The methods that run other calls, one after another: `batch` and the vendors' dialects. Each
 * inner call takes the whole path of a call, so control, policy and recording apply to it. */
#include "server/protocol/fields.h"
#include "server/protocol/jobs.h"
#include "server/worker/approvals.h"
#include "server/worker/calls.h"
#include "server/worker/dialect/dialect.h"
#include "server/worker/runs.h"
#include "server/worker/screen/mirror.h"

struct series {
    json_t *results;           /* of a batch */
    struct dialect_plan *plan; /* or a dialect's */
    size_t size;               /* of the results so far */
};

static void series_free(void *state)
{
    struct series *series = state;
    json_decref(series->results);
    if (series->plan)
        dialect_plan_free(series->plan);
    free(series);
}

static struct series *series_start(struct call *call)
{
    call->state = NEW(struct series);
    call->free_state = series_free;
    return call->state;
}

/* Estimates a value's size from its strings, which are most of it. */
static size_t estimate_size(json_t *value)
{
    size_t size = json_string_length(value) + sizeof(json_t), index;
    const char *name;
    json_t *member;
    json_object_foreach(value, name, member)
        size += estimate_size(member);
    json_array_foreach(value, index, member)
        size += estimate_size(member);
    return size;
}

static bool series_nest(struct call *call, const char *method, json_t *params, const char *intent,
                        void (*on_child)(struct call *parent, json_t *outcome), struct error *err)
{
    struct series *series = call->state;
    if (series->size > LIMIT_CALL_RESULT)
        return error_set(err, ERROR_TOO_LARGE, "the results so far are over 64 MiB");
    return calls_nest(call, method, params, intent, on_child, err);
}

static void batch_finish(struct call *call, json_t *failure)
{
    json_t *results = ((struct series *)call->state)->results;
    json_t *result = json_pack("{sO}", "results", results);
    if (failure)
        json_object_update_new(result,
                               json_pack("{sO sI}", "error", json_object_get(failure, "error"),
                                         "failed_index", (json_int_t)json_array_size(results)));
    call_finish(call, result);
}

static void on_batch_step(struct call *call, json_t *outcome);

static void batch_next(struct call *call)
{
    struct series *series = call->state;
    json_t *step =
        json_array_get(json_object_get(call->params, "calls"), json_array_size(series->results));
    if (!step) {
        batch_finish(call, NULL);
        return;
    }
    json_t *given = json_object_get(step, "params");
    json_auto_t *params = given ? json_incref(given) : json_object();
    struct error err;
    if (!series_nest(call, json_get_string(step, "method", ""), params, NULL, on_batch_step,
                     &err)) {
        json_auto_t *refusal = call_refusal(&err);
        batch_finish(call, refusal);
    }
}

static void on_batch_step(struct call *call, json_t *outcome)
{
    struct series *series = call->state;
    json_t *result = json_object_get(outcome, "result");
    if (!result) {
        batch_finish(call, outcome);
        return;
    }
    series->size += estimate_size(result);
    json_array_append(series->results, result);
    batch_next(call);
}

void run_batch(struct call *call)
{
    static const struct field STEP[] = {
        {"method", FIELD_TEXT, .required = true}, {"params", FIELD_OBJECT}, {0}};
    size_t index;
    json_t *step;
    json_array_foreach(json_object_get(call->params, "calls"), index, step) {
        struct error err;
        if (!fields_check(STEP, step, &err)) {
            error_prefix(&err, "calls[%zu]", index);
            call_fail(call, &err);
            return;
        }
    }
    series_start(call)->results = json_array();
    batch_next(call);
}

static void dialect_advance(struct call *call);

static void on_dialect_step(struct call *call, json_t *outcome)
{
    struct series *series = call->state;
    struct error err;
    series->size += estimate_size(outcome);
    dialect_keep_notices(series->plan, json_object_get(outcome, "error"));
    dialect_feed(series->plan, json_object_get(outcome, "result"),
                 outcome_failed(outcome, &err) ? &err : NULL);
    dialect_advance(call);
}

static void on_safety_decided(void *owner, const struct decision *decision)
{
    struct call *call = owner;
    const struct error *refusal = decision->refusal;
    json_auto_t *outcome = refusal ? outcome_of_error(refusal) : json_pack("{s{}}", "result");
    call->approval = NULL;
    on_dialect_step(call, outcome);
}

static bool ask_safety(struct call *call, json_t *check, struct error *err)
{
    call->approval = approval_ask(
        call->worker->approvals, call->actor,
        json_pack("{ss ss sO* sO*}", "kind", "safety", "method", call->method->name, "message",
                  json_object_get(check, "message"), "params", json_object_get(check, "call")),
        on_safety_decided, call, err);
    return call->approval;
}

static void dialect_advance(struct call *call)
{
    struct dialect_plan *plan = ((struct series *)call->state)->plan;
    struct dialect_step step;
    while (dialect_next(plan, &step)) {
        struct error err;
        if (step.method
                ? series_nest(call, step.method, step.params, step.intent, on_dialect_step, &err)
                : ask_safety(call, step.params, &err))
            return;
        dialect_feed(plan, NULL, &err);
    }
    call_finish(call, dialect_result(plan));
}

void run_dialect(struct call *call)
{
    const struct picture *screen = mirror_picture(call->worker->mirror);
    size_t most = (size_t)call->worker->limits.batch_calls;
    struct series *series = series_start(call);
    struct error err;
    series->plan =
        dialect_plan_new(call->method->name, call->params, screen->width, screen->height, &err);
    if (!series->plan) {
        call_fail(call, &err);
    } else if (dialect_call_count(series->plan) > most) {
        call_fail(call, ERROR(ERROR_TOO_LARGE,
                              "at most %zu calls fit in one request (limit batch_calls)", most));
    } else {
        dialect_use_memory(series->plan, calls_dialect_memory(call->worker->calls));
        dialect_advance(call);
    }
}
