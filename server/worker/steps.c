#include "server/worker/steps.h"

#include "common/clock.h"
#include "common/text.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/element.h"
#include "server/worker/flush.h"
#include "server/worker/secrets.h"
#include "server/worker/typing.h"

/* An obstacle may pass, as a spinner does. A step gives up once it has tried both so long and so
 * often, since a busy guest draws few frames. */
#define PATIENCE_MS 3000
#define TRIES_MIN 30
/* A field that holds something other than was typed has most likely formatted it. */
#define READ_TRIES 5
#define STEPS_MAX 256
#define REFUSAL_MAX 360

struct step {
    const char *name;
    void (*begin)(struct call *call);
    const char *keys;   /* to press, or to hold during a click */
    const char *ask;    /* the script's question */
    bool presses;       /* a disabled element is an obstacle */
    bool field;         /* the element is a field that is to get the focus */
    bool after_effects; /* the page may have gone or opened a dialog, which is no failure */
};

struct steps {
    json_t *list, *question;
    void (*done)(struct call *call, json_t *answer);
    size_t next;
    const struct step *step;
    json_t *part;   /* the number of the element's option that the step is for, or NULL */
    json_t *answer; /* the script's last */
    int64_t began_ms;
    unsigned tries;
    json_t *pointer; /* the point that this step has moved the pointer to */
    struct flush *flush;
};

static void next_step(struct call *call);
static void ask(struct call *call);

static void steps_free(void *state)
{
    struct steps *steps = state;
    flush_cancel(steps->flush);
    json_decref(steps->list);
    json_decref(steps->question);
    json_decref(steps->answer);
    json_decref(steps->pointer);
    free(steps);
}

/* Input */

static void on_done(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    call->guest = NULL;
    call->cdp = NULL;
    if (err)
        call_fail(call, err);
    else
        next_step(call);
}

/* Steals `params`. From here on, a failure leaves the call partly performed. */
static void send_input(struct call *call, const char *op, json_t *params)
{
    static const struct stream_ops OPS = {.on_close = on_done};
    call->cut_short = true;
    call_guest(call, op, params, &OPS);
    json_decref(params);
}

static void press_keys(struct call *call)
{
    const struct steps *steps = call->state;
    send_input(call, "key", json_pack("{ss}", "keys", steps->step->keys));
}

static void type_text(struct call *call)
{
    typing_start(call, next_step);
}

static void on_flushed(void *owner, struct flush_result result)
{
    struct call *call = owner;
    struct steps *steps = call->state;
    steps->flush = NULL;
    timer_stop(&call->timer);
    if (steps->step->ask)
        ask(call);
    else
        call->cdp = cdp_insert_text(call->worker->cdp, json_get_string(call->params, "text", ""),
                                    on_done, call);
}

static void on_flush_overdue(struct call *call)
{
    call_fail(call, ERROR(ERROR_TIMEOUT, "the page is too busy to take its input"));
}

/* What goes through CDP would overtake the keys and clicks before it. */
static void after_input(struct call *call)
{
    struct steps *steps = call->state;
    steps->flush = flush_start(call->worker, 0, 0, on_flushed, call);
    call_set_timer(call, LIMIT_WAIT_MS, on_flush_overdue);
}

/* Questions */

static void fail_with_obstacle(struct call *call, const char *obstacle)
{
    static const struct {
        const char *name, *alone, *with_cover;
    } OBSTACLES[] = {
        {"hidden", "is hidden; open whatever it is in"},
        {"disabled", "is disabled"},
        {"readonly",
         "is read-only; if the click on it has opened a calendar or a list, choose there"},
        {"moving", "keeps moving"},
        {"outside", "cannot be scrolled onto the screen"},
        {"covered", "is covered", "is covered by"},
        {"unfocused", "did not take the keyboard focus", "gave the keyboard focus to"},
        {"unchanged", "did not take the value"},
        {NULL, "cannot be reached by the pointer: a window, a menu or a list of suggestions is "
               "over it, or a client emulates a viewport; look at the screen"},
    };
    const struct steps *steps = call->state;
    size_t i = 0;
    while (OBSTACLES[i].name && !text_equal(OBSTACLES[i].name, obstacle))
        i++;
    const json_t *cover = json_object_get(steps->answer, "cover");
    AUTO_FREE char *label = element_label(call->element);
    AUTO_FREE char *other = element_label(cover);
    call_fail(call,
              cover && OBSTACLES[i].with_cover
                  ? ERROR(ERROR_WRONG_STATE, "%s %s %s", label, OBSTACLES[i].with_cover, other)
                  : ERROR(ERROR_WRONG_STATE, "%s %s", label, OBSTACLES[i].alone));
}

static bool may_try_again(struct steps *steps)
{
    return ++steps->tries < TRIES_MIN || clock_monotonic_ms() - steps->began_ms < PATIENCE_MS;
}

static void on_moved(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    call->guest = NULL;
    if (err)
        call_fail(call, err);
    else
        ask(call);
}

/* The call's own method is sent with the call's own button and keys. */
static void act_at_pointer(struct call *call)
{
    const struct steps *steps = call->state;
    const struct step *step = steps->step;
    json_t *params = json_copy(steps->pointer);
    if (text_equal(step->name, "own")) {
        json_object_update(params, call->params);
        json_object_del(params, "ref");
        send_input(call, call->method->name, params);
    } else if (step->presses) {
        json_object_set_new(params, "modifiers", step->keys ? json_string(step->keys) : NULL);
        send_input(call, "click", params);
    } else {
        json_decref(params);
        next_step(call);
    }
}

/* That the page sees the pointer on the element shows that nothing outside the page is in the way.
 * It does not see that during a drag, nor until the pointer has moved. */
static void approach(struct call *call, const json_t *given)
{
    static const struct stream_ops OPS = {.on_close = on_moved};
    struct steps *steps = call->state;
    json_int_t x = json_get_integer(given, "x", 0), y = json_get_integer(given, "y", 0);
    json_auto_t *point = json_pack("{sI sI}", "x", x, "y", y);
    bool there = json_equal(point, steps->pointer);
    bool dragging =
        call->worker->last_input == INPUT_HELD && text_equal(call->method->name, "move");
    json_replace(&steps->pointer, json_copy(point));
    if (dragging || (there && json_get_boolean(steps->answer, "arrived", false))) {
        act_at_pointer(call);
    } else if (may_try_again(steps)) {
        json_object_set_new(point, "x", json_integer(x ^ (there && steps->tries % 2)));
        call_guest(call, "move", point, &OPS);
    } else {
        fail_with_obstacle(call, NULL);
    }
}

static bool check_answer(struct call *call, const json_t *answer, struct error *err)
{
    const char *refusal = json_get_string(answer, "refusal", NULL);
    const json_t *element = json_object_get(answer, "element");
    if (!refusal)
        return !element || element_as_approved(call, element, err);
    AUTO_FREE char *label = element_label(call->element);
    return error_set(err, ERROR_BAD_REQUEST, "%s %.*s", label,
                     (int)text_fitting(refusal, REFUSAL_MAX), refusal);
}

static void on_answer(void *owner, json_t *result, const struct error *why)
{
    struct call *call = owner;
    struct steps *steps = call->state;
    const struct step *step = steps->step;
    struct error err;
    call->cdp = NULL;
    json_replace(&steps->answer, why ? NULL : secrets_mask(call->worker, json_incref(result)));
    const char *obstacle = json_get_string(steps->answer, "obstacle", NULL);
    const json_t *point = json_object_get(steps->answer, "point");
    bool refused = why || !check_answer(call, steps->answer, &err);
    bool moved_on = refused && step->after_effects && call->cut_short &&
                    (!why || why->code == ERROR_WRONG_STATE);
    bool read = text_equal(step->name, "read") && steps->tries >= READ_TRIES;

    if (refused && !moved_on) {
        call_fail(call, why ? why : &err);
    } else if (point && text_equal(step->ask, "aim")) {
        approach(call, point);
    } else if (obstacle && !read) {
        if (may_try_again(steps))
            ask(call);
        else
            fail_with_obstacle(call, obstacle);
    } else {
        if (text_after(step->name, "plan"))
            json_array_extend(steps->list, json_object_get(steps->answer, "steps"));
        next_step(call);
    }
}

static void ask(struct call *call)
{
    const struct steps *steps = call->state;
    const struct step *step = steps->step;
    bool own_click = text_equal(step->name, "own") && text_equal(call->method->name, "click");
    /* The pointer's arrival and the input itself may well change the element. */
    bool checks = call->approved && !steps->pointer && !call->cut_short;
    json_auto_t *request =
        json_pack("{ss sb sb sb sb sO* sO*}", "ask", step->ask, "again", steps->tries > 0,
                  "pressing", step->presses || own_click, "field", step->field, "approved", checks,
                  "part", steps->part, "last", steps->tries ? steps->answer : NULL);
    json_object_update(request, steps->question);
    call->cdp = cdp_element(call->worker->cdp, json_get_string(call->params, "ref", ""), request,
                            on_answer, call);
}

/* The steps */

static const struct step STEPS[] = {
    {"own", ask, .ask = "aim"},
    {"scroll", ask, .ask = "scroll"},
    {"plan", ask, .ask = "plan"},
    {"plan_more", after_input, .ask = "plan_more", .after_effects = true},
    {"point", ask, .ask = "aim", .field = true},
    {"click", ask, .ask = "aim", .presses = true},
    {"control_click", ask, "ctrl", "aim", .presses = true},
    {"click_field", ask, .ask = "aim", .presses = true, .field = true},
    {"await_focus", after_input, .ask = "await_focus"},
    {"focus", ask, .ask = "focus"},
    {"select_all", press_keys, "ctrl+a"},
    {"erase", press_keys, "BackSpace"},
    {"escape", press_keys, "Escape"},
    {"right", press_keys, "Right"},
    {"up", press_keys, "Up"},
    {"down", press_keys, "Down"},
    {"type", type_text},
    {"insert", after_input},
    {"check", after_input, .ask = "check", .after_effects = true},
    {"read", after_input, .ask = "check", .after_effects = true},
};

static void next_step(struct call *call)
{
    struct steps *steps = call->state;
    const json_t *wanted = json_array_get(steps->list, steps->next++);
    if (!wanted) {
        steps->done(call, steps->answer);
        return;
    }
    steps->part = json_object_get(wanted, "part");
    steps->began_ms = clock_monotonic_ms();
    steps->tries = 0;
    json_replace(&steps->pointer, NULL);
    for (steps->step = STEPS; steps->step < STEPS + ARRAY_SIZE(STEPS); steps->step++) {
        if (text_equal(steps->step->name, json_get_string(wanted, "name", NULL)) &&
            steps->next <= STEPS_MAX) {
            steps->step->begin(call);
            return;
        }
    }
    call_fail(call, ERROR(ERROR_GUEST_FAILED, "the page's script asked for an unknown step"));
}

void steps_take(struct call *call, json_t *list, json_t *question,
                void (*done)(struct call *call, json_t *answer))
{
    struct steps *steps = call->state = NEW(struct steps);
    call->free_state = steps_free;
    *steps = (struct steps){.list = list, .question = question, .done = done};
    next_step(call);
}
