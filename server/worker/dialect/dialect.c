#include "server/worker/dialect/dialect.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/worker/dialect/vendor.h"

#define IMAGE_EDGE_LEAST 64

/* A call's own steps run until one fails. The steps that its result block needs run regardless. */
enum phase {
    PHASE_START,
    PHASE_ACT,
    PHASE_REPORT,
};

struct dialect_plan {
    const struct vendor *vendor;
    json_t *calls;
    struct scale scale;
    bool observe;
    json_t *image_params; /* added to the parameters of every screenshot */

    size_t index; /* of the call in progress */
    enum phase phase;
    struct script script;
    size_t step;
    struct outcome outcome;

    bool conversation_ends; /* no block can be sent for one of the calls */
    json_t *results, *notices;
    json_t *last_wait; /* the result of the last wait for the screen */
    json_t *failure;   /* {error, failed_index, failed_action?} once there is one */
};

const char *outcome_media_type(const struct outcome *outcome)
{
    return text_equal(json_get_string(outcome->screenshot, "format", NULL), "jpeg") ? "image/jpeg"
                                                                                    : "image/png";
}

static const struct vendor *find_vendor(const char *name, struct error *err)
{
    static const struct vendor *const VENDORS[] = {&vendor_anthropic, &vendor_openai,
                                                   &vendor_gemini};
    for (size_t i = 0; i < ARRAY_SIZE(VENDORS); i++)
        if (text_equal(VENDORS[i]->name, name))
            return VENDORS[i];
    error_set(err, ERROR_NOT_FOUND, "there is no dialect \"%s\"", name);
    return NULL;
}

static bool check_calls(const struct vendor *vendor, const json_t *calls, struct error *err)
{
    size_t count = json_array_size(calls);
    if (count == 0)
        return error_set(err, ERROR_BAD_REQUEST, "calls must be a list of one or more tool calls");
    if (count > LIMIT_BATCH_CALLS)
        return error_set(err, ERROR_TOO_LARGE, "at most %d calls fit in one request",
                         LIMIT_BATCH_CALLS);
    for (size_t i = 0; i < count; i++)
        if (!vendor->check(json_array_get(calls, i), err))
            return count > 1 ? error_prefix(err, "calls[%zu]", i) : false;
    return true;
}

struct dialect_plan *dialect_plan_new(const char *vendor_name, json_t *body, int width, int height,
                                      struct error *err)
{
    const struct vendor *vendor = find_vendor(vendor_name, err);
    json_t *listed = json_object_get(body, "calls");
    json_auto_t *calls = listed ? json_incref(listed) : json_pack("[O*]", body);
    if (!vendor || !check_calls(vendor, calls, err))
        return NULL;

    int64_t edge = MAX(width, height);
    if (argument(body, "max_edge")) {
        edge = MIN(edge, json_get_integer(body, "max_edge", 0));
        if (edge < IMAGE_EDGE_LEAST) {
            error_set(err, ERROR_BAD_REQUEST, "max_edge must be a whole number, %d or more",
                      IMAGE_EDGE_LEAST);
            return NULL;
        }
    } else if (vendor->image_edge) {
        edge = vendor->image_edge(json_array_get(calls, 0), width, height);
    }

    const json_t *max_bytes = argument(body, "max_bytes");
    if (max_bytes &&
        (json_integer_value(max_bytes) < 1 || json_integer_value(max_bytes) > INT32_MAX)) {
        error_set(err, ERROR_BAD_REQUEST, "max_bytes must be a whole number, 1 or more");
        return NULL;
    }

    struct dialect_plan *plan = NEW(struct dialect_plan);
    *plan = (struct dialect_plan){
        .vendor = vendor,
        .calls = STEAL(calls),
        .scale = scale_make(width, height, (int)edge),
        .observe = json_get_boolean(body, "observe", false),
        .image_params = json_pack("{sI}", "max_bytes",
                                  json_get_integer(body, "max_bytes", vendor->image_bytes)),
        .results = json_array(),
        .notices = json_array(),
    };
    return plan;
}

static void outcome_clear(struct outcome *outcome)
{
    json_decref(outcome->screenshot);
    json_decref(outcome->cursor);
    json_decref(outcome->page);
    json_decref(outcome->notices);
    *outcome = (struct outcome){0};
}

void dialect_plan_free(struct dialect_plan *plan)
{
    if (!plan)
        return;
    outcome_clear(&plan->outcome);
    json_decref(plan->script.steps);
    json_decref(plan->calls);
    json_decref(plan->image_params);
    json_decref(plan->results);
    json_decref(plan->notices);
    json_decref(plan->last_wait);
    json_decref(plan->failure);
    free(plan);
}

static void enter(struct dialect_plan *plan, enum phase phase)
{
    json_decref(plan->script.steps);
    plan->script = (struct script){.scale = &plan->scale, .steps = json_array(), .action = -1};
    plan->step = 0;
    plan->phase = phase;
}

static void fail(struct dialect_plan *plan, const struct error *err, int64_t action)
{
    if (plan->failure)
        return;
    plan->outcome.failed = true;
    plan->outcome.err = *err;
    plan->failure = json_pack("{s:o, s:I, s:o*}", "error", error_to_json(err), "failed_index",
                              (json_int_t)plan->index, "failed_action",
                              action >= 0 ? json_integer(action) : NULL);
}

static void start_call(struct dialect_plan *plan, json_t *call)
{
    struct outcome next = {.scale = &plan->scale, .notices = json_array()};
    /* Nothing has run since the failure, so its screenshot and page are still current. */
    if (plan->failure) {
        next.skipped = true;
        next.screenshot = STEAL(plan->outcome.screenshot);
        next.page = STEAL(plan->outcome.page);
    }
    outcome_clear(&plan->outcome);
    plan->outcome = next;

    enter(plan, PHASE_ACT);
    if (!next.skipped)
        plan->vendor->translate(&plan->script, call);
}

static void start_report(struct dialect_plan *plan)
{
    if (plan->script.refused)
        fail(plan, &plan->script.why, plan->script.action);
    enter(plan, PHASE_REPORT);
    if (plan->outcome.skipped)
        return;

    bool last = plan->index + 1 == json_array_size(plan->calls);
    bool asked = plan->observe && last && !plan->failure && !plan->outcome.screenshot;
    if (plan->vendor->shows_screen || asked)
        script_screenshot(&plan->script);
    if (plan->vendor->shows_page)
        script_add(&plan->script, "page", json_object());
}

static void finish_call(struct dialect_plan *plan, const json_t *call)
{
    /* A flagged call is also unapproved if it was skipped, since nobody was asked about it. */
    if (plan->vendor->is_flagged && plan->vendor->is_flagged(call) && !plan->outcome.approved)
        plan->conversation_ends = true;
    json_t *block = plan->vendor->block(call, &plan->outcome);
    if (block)
        json_array_append_new(plan->results, block);
    plan->index++;
    enter(plan, PHASE_START);
}

bool dialect_next(struct dialect_plan *plan, struct dialect_step *step)
{
    for (json_t *call; (call = json_array_get(plan->calls, plan->index));) {
        const json_t *next = json_array_get(plan->script.steps, plan->step);
        if (next) {
            bool intended = plan->phase == PHASE_ACT && plan->vendor->intent;
            *step = (struct dialect_step){.method = json_get_string(next, "method", NULL),
                                          .params = json_object_get(next, "params"),
                                          .intent = intended ? plan->vendor->intent(call) : NULL};
            if (text_equal(step->method, "screenshot"))
                json_object_update(step->params, plan->image_params);
            return true;
        }
        if (plan->phase == PHASE_START)
            start_call(plan, call);
        else if (plan->phase == PHASE_ACT)
            start_report(plan);
        else
            finish_call(plan, call);
    }
    return false;
}

void dialect_keep_notices(struct dialect_plan *plan, const json_t *result)
{
    size_t i;
    json_t *notice;
    json_array_foreach(json_object_get(result, "notices"), i, notice) {
        AUTO_BUFFER struct buffer text = {0};
        const char *message = json_get_string(notice, "message", json_string_value(notice));
        if (message)
            buffer_append_text(&text, message);
        else
            json_write(&text, notice);
        json_array_append_new(plan->outcome.notices, json_string(buffer_text(&text)));
        json_array_append(plan->notices, notice);
    }
}

void dialect_feed(struct dialect_plan *plan, json_t *result, const struct error *err)
{
    const json_t *step = json_array_get(plan->script.steps, plan->step++);
    const char *method = json_get_string(step, "method", NULL);
    struct outcome *outcome = &plan->outcome;

    if (result) {
        dialect_keep_notices(plan, result);
        if (!method)
            outcome->approved = true;
        else if (text_equal(method, "screenshot"))
            json_replace(&outcome->screenshot, json_incref(result));
        else if (text_equal(method, "cursor"))
            json_replace(&outcome->cursor, json_incref(result));
        else if (text_equal(method, "page"))
            json_replace(&outcome->page, json_incref(result));
        else if (json_object_get(json_object_get(step, "params"), "until"))
            json_replace(&plan->last_wait, json_incref(result));
    } else if (plan->phase == PHASE_ACT) {
        fail(plan, err, json_get_integer(step, "action", -1));
        plan->step = json_array_size(plan->script.steps);
    } else if (text_equal(method, "screenshot")) {
        /* Only the screenshot is essential to a report. `page` may fail, as there may be no
         * page. */
        fail(plan, err, -1);
    }
}

json_t *dialect_result(struct dialect_plan *plan)
{
    json_t *result = json_pack("{s:O, s:{s:i, s:i}, s:O*}", "results", plan->results, "display",
                               "width", plan->scale.image_width, "height", plan->scale.image_height,
                               "notices", json_array_size(plan->notices) ? plan->notices : NULL);
    json_object_update_new(
        result, json_pack("{s:O*, s:O*}", "settled", json_object_get(plan->last_wait, "settled"),
                          "waiting_for", json_object_get(plan->last_wait, "waiting_for")));
    if (plan->failure)
        json_object_update(result, plan->failure);
    if (plan->conversation_ends) {
        json_t *error = json_object_get(result, "error");
        json_object_set_new(
            error, "message",
            json_sprintf("%s; the vendor's safety check is not acknowledged, so the "
                         "conversation ends here",
                         json_get_string(error, "message", "")));
        json_object_update_new(result,
                               json_pack("{s:b, s:[]}", "conversation_ends", true, "results"));
    }
    return result;
}
