#include "server/worker/dialect/dialect.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/worker/dialect/vendor.h"

#define IMAGE_EDGE_LEAST 64
#define CHARACTERS_DEFAULT 30000
#define TIMEOUT_DEFAULT_MS 120000

/* A call's own steps run until one fails. The steps that its result block needs run regardless. */
enum phase {
    PHASE_START,
    PHASE_ACT,
    PHASE_REPORT,
};

struct entry {
    json_t *call;
    size_t position; /* in the list that was given */
    const struct tool *tool;
    bool skipped;
};

struct dialect_plan {
    const struct vendor *vendor;
    json_t *items; /* as given */
    struct entry entries[LIMIT_BATCH_CALLS];
    size_t count;
    json_t *unanswered; /* the positions of calls that are not for our tools */
    struct scale scale;
    struct options options;
    bool observe;
    json_t *image_params; /* added to the parameters of every screenshot */

    size_t index; /* of the entry in progress */
    enum phase phase;
    struct script script;
    size_t step;
    struct outcome outcome;

    bool conversation_ends; /* no block can be sent for one of the calls */
    json_t *results, *notices;
    json_t *last_wait; /* the result of the last wait for the screen */
    json_t *failure;   /* {error, failed_index, failed_action?} once there is one */
};

json_t *outcome_result(const struct outcome *outcome, const char *method)
{
    for (size_t i = json_array_size(outcome->results); i-- > 0;) {
        const json_t *step = json_array_get(outcome->results, i);
        if (text_equal(json_get_string(step, "method", NULL), method))
            return json_object_get(step, "result");
    }
    return NULL;
}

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

/* The body is one call, or has a list: `calls`, or the one in a whole message of the model's. Only
 * the last may hold calls for the caller's own tools. */
static bool read_calls(struct dialect_plan *plan, json_t *body, struct error *err)
{
    const struct vendor *vendor = plan->vendor;
    json_t *calls = json_object_get(body, "calls");
    json_t *whole = calls ? NULL : json_object_get(body, vendor->list);
    plan->items = calls || whole ? json_incref(calls ?: whole) : json_pack("[O*]", body);
    if (whole && !json_is_array(whole))
        return error_set(err, ERROR_BAD_REQUEST, "%s must be a list", vendor->list);
    if (!whole && json_array_size(plan->items) == 0)
        return error_set(err, ERROR_BAD_REQUEST, "calls must be a list of one or more tool calls");

    size_t i;
    json_t *item;
    json_array_foreach(plan->items, i, item) {
        if ((calls || whole) && !vendor->is_call(item))
            continue;
        if (!vendor->check(item, err))
            return json_array_size(plan->items) > 1
                       ? error_prefix(err, "%s[%zu]", whole ? vendor->list : "calls", i)
                       : false;
        const struct tool *tool = vendor->find_tool(item) ?: whole ? NULL : vendor->unknown_tool;
        if (!tool)
            json_array_append_new(plan->unanswered, json_integer((json_int_t)i));
        else if (plan->count < ARRAY_SIZE(plan->entries))
            plan->entries[plan->count++] = (struct entry){item, i, tool};
        else
            return error_set(err, ERROR_TOO_LARGE,
                             "at most %d calls fit in one request (limit batch_calls)",
                             LIMIT_BATCH_CALLS);
    }
    return true;
}

/* Leaves `value` as it is if the option is absent. */
static bool read_option(const json_t *body, const char *name, int least, int *value,
                        struct error *err)
{
    const json_t *given = argument(body, name);
    if (!given)
        return true;
    if (json_integer_value(given) < least || json_integer_value(given) > INT32_MAX)
        return error_set(err, ERROR_BAD_REQUEST, "%s must be a whole number, %d or more", name,
                         least);
    *value = (int)json_integer_value(given);
    return true;
}

static int default_edge(const struct dialect_plan *plan, int width, int height)
{
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++)
        if (entry->tool->image_edge)
            return entry->tool->image_edge(entry->call, width, height);
    return MAX(width, height);
}

static bool read_options(struct dialect_plan *plan, const json_t *body, int width, int height,
                         struct error *err)
{
    int max_bytes = plan->vendor->image_bytes;
    if (!read_option(body, "max_edge", IMAGE_EDGE_LEAST, &plan->options.max_edge, err) ||
        !read_option(body, "max_bytes", 1, &max_bytes, err) ||
        !read_option(body, "max_characters", 1, &plan->options.max_characters, err) ||
        !read_option(body, "timeout_ms", 1, &plan->options.timeout_ms, err))
        return false;
    plan->scale =
        scale_make(width, height, plan->options.max_edge ?: default_edge(plan, width, height));
    plan->observe = json_get_boolean(body, "observe", false);
    plan->image_params = json_pack("{si}", "max_bytes", max_bytes);
    return true;
}

struct dialect_plan *dialect_plan_new(const char *vendor_name, json_t *body, int width, int height,
                                      struct error *err)
{
    struct dialect_plan *plan = NEW(struct dialect_plan);
    *plan = (struct dialect_plan){
        .vendor = find_vendor(vendor_name, err),
        .unanswered = json_array(),
        .options = {CHARACTERS_DEFAULT, TIMEOUT_DEFAULT_MS, .memory = json_object()},
        .results = json_array(),
        .notices = json_array(),
    };
    if (plan->vendor && read_calls(plan, body, err) && read_options(plan, body, width, height, err))
        return plan;
    dialect_plan_free(plan);
    return NULL;
}

void dialect_use_memory(struct dialect_plan *plan, json_t *memory)
{
    json_replace(&plan->options.memory, json_incref(memory));
}

size_t dialect_call_count(const struct dialect_plan *plan)
{
    return plan->count;
}

static void outcome_clear(struct outcome *outcome)
{
    json_decref(outcome->results);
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
    json_decref(plan->items);
    json_decref(plan->unanswered);
    json_decref(plan->options.memory);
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
    plan->script = (struct script){
        .scale = &plan->scale, .options = &plan->options, .steps = json_array(), .action = -1};
    plan->step = 0;
    plan->phase = phase;
}

static bool lacks_approval(const struct dialect_plan *plan)
{
    const struct vendor *vendor = plan->vendor;
    return vendor->is_flagged && vendor->is_flagged(plan->entries[plan->index].call) &&
           !plan->outcome.approved;
}

/* The result names the first failure, unless a later one ends the conversation or would otherwise
 * go untold. */
static void fail(struct dialect_plan *plan, const struct error *err, int64_t action)
{
    if (plan->outcome.failed || plan->outcome.skipped)
        return;
    plan->outcome.failed = true;
    plan->outcome.err = *err;
    if (!plan->failure || lacks_approval(plan) || plan->entries[plan->index].tool->hides_errors)
        json_replace(&plan->failure,
                     json_pack("{s:o, s:I, s:o*}", "error", error_to_json(err), "failed_index",
                               (json_int_t)plan->entries[plan->index].position, "failed_action",
                               action >= 0 ? json_integer(action) : NULL));
}

static void start_call(struct dialect_plan *plan, const struct entry *entry)
{
    struct outcome next = {.scale = &plan->scale,
                           .options = &plan->options,
                           .skipped = entry->skipped,
                           .results = json_array(),
                           .notices = json_array()};
    /* Nothing has run since the call before, so its screenshot and page are still current. */
    if (entry->skipped) {
        next.screenshot = STEAL(plan->outcome.screenshot);
        next.page = STEAL(plan->outcome.page);
    }
    outcome_clear(&plan->outcome);
    plan->outcome = next;

    enter(plan, PHASE_ACT);
    if (!entry->skipped)
        entry->tool->translate(&plan->script, entry->call);
}

static bool is_last_to_observe(const struct dialect_plan *plan)
{
    for (size_t i = plan->index + 1; i < plan->count; i++)
        if (plan->entries[i].tool->observes)
            return false;
    return plan->entries[plan->index].tool->observes;
}

static void start_report(struct dialect_plan *plan, const struct entry *entry)
{
    const struct outcome *outcome = &plan->outcome;
    if (plan->script.refused)
        fail(plan, &plan->script.why, plan->script.action);
    enter(plan, PHASE_REPORT);
    if (plan->observe && is_last_to_observe(plan) && !outcome->failed && !outcome->skipped &&
        !outcome->screenshot)
        script_screenshot(&plan->script);
    if (entry->tool->report)
        entry->tool->report(&plan->script, entry->call, outcome);
}

static void finish_call(struct dialect_plan *plan, const struct entry *entry)
{
    /* A flagged call is also unapproved if it was skipped, since nobody was asked about it. */
    plan->conversation_ends |= lacks_approval(plan);
    json_t *block = entry->tool->block(entry->call, &plan->outcome);
    if (block)
        json_array_append_new(plan->results, block);
    bool stops = plan->outcome.failed && entry->tool->stops_at_failure;
    for (size_t i = plan->index + 1; i < plan->count; i++)
        plan->entries[i].skipped |= stops && plan->entries[i].tool == entry->tool;
    plan->index++;
    enter(plan, PHASE_START);
}

static void go_on(struct dialect_plan *plan, const struct entry *entry)
{
    struct script *script = &plan->script;
    typeof(script->then) then = STEAL(script->then);
    script->committed = json_array_size(script->steps);
    then(script, entry->call, &plan->outcome);
}

bool dialect_next(struct dialect_plan *plan, struct dialect_step *step)
{
    while (plan->index < plan->count && !plan->conversation_ends) {
        const struct entry *entry = &plan->entries[plan->index];
        const json_t *next = json_array_get(plan->script.steps, plan->step);
        if (next) {
            bool intended = plan->phase == PHASE_ACT && plan->vendor->intent;
            *step = (struct dialect_step){.method = json_get_string(next, "method", NULL),
                                          .params = json_object_get(next, "params"),
                                          .intent =
                                              intended ? plan->vendor->intent(entry->call) : NULL};
            if (text_equal(step->method, "screenshot"))
                json_object_update(step->params, plan->image_params);
            return true;
        }
        if (plan->phase == PHASE_START)
            start_call(plan, entry);
        else if (plan->script.then && !plan->script.refused)
            go_on(plan, entry);
        else if (plan->phase == PHASE_ACT)
            start_report(plan, entry);
        else
            finish_call(plan, entry);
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

    if (!result)
        plan->script.then = NULL;
    if (result) {
        dialect_keep_notices(plan, result);
        json_array_append_new(outcome->results,
                              json_pack("{s:s*, s:O}", "method", method, "result", result));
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
    if (json_array_size(plan->unanswered) > 0)
        json_object_set(result, "unanswered", plan->unanswered);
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
