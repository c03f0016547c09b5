/* The methods about the browser's tabs, their dialogs and their logs, and `evaluate`. */
#include "common/text.h"
#include "server/worker/calls.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/cdp/rules.h"
#include "server/worker/runs.h"
#include "server/worker/screen/mirror.h"
#include "server/worker/secrets.h"
#include "server/worker/settling.h"

/* Listing */

/* Whether the keyboard is in a window of the browser's, which is then above other programs'. */
static bool browser_has_focus(const json_t *windows)
{
    size_t index;
    json_t *window;
    json_array_foreach(json_object_get(windows, "items"), index, window)
        if (json_get_boolean(window, "focused", false))
            return strcasestr(json_get_string(window, "class", ""), "chromium");
    return false;
}

static void on_windows(void *owner, json_t *windows, const struct error *err)
{
    struct call *call = owner;
    json_object_set_new(call->result, "focused", json_boolean(browser_has_focus(windows)));
    call_on_result(call, call->result, err);
}

/* The part of [x, y, width, height] that is on the screen. */
static json_t *on_screen(const json_t *rect, const struct picture *screen)
{
    json_int_t start[2], size[2], most[] = {screen->width, screen->height};
    for (size_t i = 0; i < ARRAY_SIZE(most); i++) {
        json_int_t from = json_integer_value(json_array_get(rect, i));
        json_int_t to = from + json_integer_value(json_array_get(rect, i + 2));
        start[i] = MIN(MAX(from, 0), most[i]);
        size[i] = MAX(MIN(to, most[i]) - start[i], 0);
    }
    return json_pack("[IIII]", start[0], start[1], size[0], size[1]);
}

static void on_viewport(void *owner, json_t *rect, const struct error *err)
{
    static const struct stream_ops WINDOWS = {.on_close = on_windows};
    struct call *call = owner;
    call->cdp = NULL;
    if (err) {
        call_fail(call, err);
        return;
    }
    json_object_set_new(call->result, "viewport",
                        on_screen(rect, mirror_picture(call->worker->mirror)));
    call_guest(call, "windows", NULL, &WINDOWS);
}

static void on_listed(void *owner, json_t *tabs, const struct error *err)
{
    struct call *call = owner;
    if (err || !json_get_boolean(call->params, "viewport", false)) {
        call_on_result(call, tabs, err);
        return;
    }
    call->result = json_copy(tabs);
    call->cdp = cdp_viewport(call->worker->cdp, on_viewport, call);
}

void run_tabs(struct call *call)
{
    call->cdp = cdp_tab_list(call->worker->cdp, on_listed, call);
}

/* Opening, showing and closing */

static void on_navigated(struct call *call, json_t *outcome)
{
    struct error err;
    bool failed = outcome_failed(outcome, &err);
    json_t *body = json_object_get(outcome, failed ? "error" : "result"), *notice;
    size_t index;
    json_array_foreach(json_object_get(body, "notices"), index, notice)
        worker_notice(call->worker, json_incref(notice));
    if (failed) {
        error_prefix(&err, "the tab %s is open, but has no page",
                     json_get_string(call->result, "id", ""));
        call_cut_short(call, &err);
        return;
    }
    json_object_update(call->result, body);
    json_object_del(call->result, "notices");
    call_finish(call, STEAL(call->result));
}

/* The page is loaded by a call of `navigate`, so whatever the policy says of that applies. */
static void on_opened(void *owner, json_t *tab, const struct error *why)
{
    struct call *call = owner;
    if (why || !json_object_get(call->params, "url")) {
        call_on_result(call, tab, why);
        return;
    }
    call->cdp = NULL;
    call->result = json_copy(tab);
    settling_call_ran(call);
    json_auto_t *params = json_copy(call->params);
    json_object_del(params, "observe");
    struct error err;
    if (!calls_nest(call, "navigate", params, NULL, on_navigated, &err))
        call_cut_short(call, &err);
}

void run_tab_open(struct call *call)
{
    const char *url = json_get_string(call->params, "url", NULL);
    struct error err;
    bool guessed_https;
    AUTO_FREE char *complete = url ? cdp_rules_complete_url(url, &guessed_https, &err) : NULL;
    if (url && !complete)
        call_fail(call, &err);
    else
        call->cdp = cdp_tab_open(call->worker->cdp, on_opened, call);
}

void run_tab_switch(struct call *call)
{
    call->cdp = cdp_tab_switch(call->worker->cdp, call->params, call_on_result, call);
}

void run_tab_close(struct call *call)
{
    call->cdp = cdp_tab_close(call->worker->cdp, call->params, call_on_result, call);
}

/* What is in a tab */

void run_dialog(struct call *call)
{
    call->cdp = cdp_answer_dialog(call->worker->cdp, call->params, call_on_result, call);
}

void run_console(struct call *call)
{
    call->cdp = cdp_console(call->worker->cdp, call->params, call_on_result, call);
}

void run_network(struct call *call)
{
    call->cdp = cdp_network(call->worker->cdp, call->params, call_on_result, call);
}

/* Masking goes by strings, and a script can also give a secret as a key or a number. Such a value
 * comes as the text of its JSON. */
static json_t *mask_value(struct call *call, json_t *result)
{
    json_t *shown = secrets_mask(call->worker, json_copy(result));
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, json_object_get(shown, "value") ?: json_null());
    json_auto_t *plain = json_pack("[s]", buffer_text(&text));
    json_auto_t *masked = secrets_mask(call->worker, json_incref(plain));
    if (masked != plain)
        json_object_set(shown, "value", json_array_get(masked, 0));
    call->masked = !json_equal(shown, result);
    return shown;
}

static void on_evaluated(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    const char *exception = json_get_string(result, "exception", NULL);
    call->cdp = NULL;
    if (err)
        call_fail(call, err);
    else if (exception)
        call_cut_short(call, ERROR(ERROR_BAD_REQUEST, "the script failed: %s", exception));
    else
        call_finish(call, mask_value(call, result));
}

void run_evaluate(struct call *call)
{
    call->cdp = cdp_evaluate(call->worker->cdp, call->params, on_evaluated, call);
}
