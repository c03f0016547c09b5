#include "server/worker/settling.h"

#include "common/text.h"
#include "server/worker/approvals.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/element.h"
#include "server/worker/flush.h"
#include "server/worker/secrets.h"

#define WAITING_FOR_MAX 10

static void watch(void *owner, bool new_action)
{
    struct worker *worker = owner;
    if (worker->cdp)
        cdp_watch_requests(worker->cdp, new_action);
}

static void unwatch(void *owner, bool given_up)
{
    struct worker *worker = owner;
    if (worker->cdp)
        cdp_unwatch_requests(worker->cdp, given_up);
}

static bool list_pending(void *owner, json_t *list)
{
    struct worker *worker = owner;
    if (worker->cdp)
        cdp_list_requests(worker->cdp, list, WAITING_FOR_MAX);
    size_t index, approvals = 0, others = 0;
    json_t *item;
    json_array_foreach(list, index, item) {
        const char *url = json_get_string(item, "url", NULL);
        if (url && approvals_concern(worker->approvals, url)) {
            json_object_set_new(item, "type", json_string("approval"));
            approvals++;
        } else if (url) {
            others++;
        }
    }
    return approvals > 0 && others == 0;
}

static void on_flushed(void *owner, struct flush_result result)
{
    struct worker *worker = owner;
    worker->flush = NULL;
    settle_flushed(worker->settle, result.wait_ms, result.after_action_ms);
}

static void flush(void *owner, int64_t action_age_ms)
{
    struct worker *worker = owner;
    worker->flush = flush_start(worker, action_age_ms, 0, on_flushed, worker);
}

static void cancel_flush(void *owner)
{
    struct worker *worker = owner;
    flush_cancel(STEAL(worker->flush));
}

void settling_open(struct worker *worker, bool slow)
{
    static const struct settle_ops OPS = {watch, unwatch, list_pending, flush, cancel_flush};
    worker->settle = settle_new(worker->loop, worker->mirror, slow, &OPS, worker);
}

/* Actions */

static bool is_method(const struct call *call, const char *name)
{
    return text_equal(call->method->name, name);
}

void settling_call_runs(struct call *call)
{
    call->acting = call->method->flags & METHOD_INPUT;
    if (call->acting)
        settle_begin(call->worker->settle);
}

void settling_call_ran(struct call *call)
{
    struct worker *worker = call->worker;
    if (!call->acting)
        return;
    call->acting = false;
    bool text =
        is_method(call, "type") && !strpbrk(json_get_string(call->params, "text", ""), "\r\n");
    bool held = text_ends_with(call->method->name, "_down") ||
                (worker->last_input == INPUT_HELD && is_method(call, "move"));
    worker->last_input = held ? INPUT_HELD : text ? INPUT_TEXT : INPUT_OTHER;
    bool scrolls = is_method(call, "scroll") || is_method(call, "scroll_to");
    settle_acted(worker->settle, scrolls                   ? SETTLE_ACTION_SCROLL
                                 : is_method(call, "move") ? SETTLE_ACTION_HOVER
                                                           : SETTLE_ACTION_PLAIN);
}

/* Calls that wait for an action */

bool settling_must_wait(const struct call *call)
{
    const struct worker *worker = call->worker;
    unsigned flags = call->method->flags;
    if (!settle_outstanding(worker->settle) || !json_get_boolean(call->params, "settle", true))
        return false;
    /* Do not wait while a key or button is down, which would lengthen the press, nor between two
     * texts, which go to the same place. */
    if (flags & METHOD_INPUT && (worker->last_input == INPUT_HELD ||
                                 (worker->last_input == INPUT_TEXT && is_method(call, "type"))))
        return false;
    return flags & METHOD_FOLLOWS || element_wanted(call) || (call->parent && flags & METHOD_ACTS);
}

bool settling_check_click(const struct call *call, struct error *err)
{
    const struct cdp *cdp = call->worker->cdp;
    bool presses =
        is_method(call, "click") || is_method(call, "drag") || is_method(call, "mouse_down");
    if (call_in_dialect(call) && presses && cdp &&
        cdp_dialog_opened_since(cdp, call->parent->started_ns))
        return error_set(err, ERROR_WRONG_STATE,
                         "the page has just opened a dialog; look at it, and answer it first");
    return true;
}

json_t *settling_describe(struct worker *worker, const struct settle_result *result)
{
    return secrets_mask(worker, json_pack("{sb sb so*}", "settled", result->settled, "changed",
                                          result->changed, "waiting_for",
                                          json_deep_copy(result->waiting_for)));
}

/* Why a wait gave up, the most informative reason first. */
static const struct reason {
    const char *type, *text;
    bool misdirects; /* input would reach a window or page that is about to go */
} REASONS[] = {
    {"approval", "a person has yet to approve a request"},
    {"navigation", "the next page has not arrived", true},
    {"request", "a request has not been answered"},
    {"load", "the page is still loading"},
    {"input", "the program has not handled the last input", true},
    {"motion", "the screen keeps changing"},
    {"program", "a program is still at work"},
};

/* Returns the first of REASONS that applies, or NULL, and puts its text in `sentence`. */
static const struct reason *explain(struct worker *worker, const struct settle_result *result,
                                    json_t **sentence)
{
    json_auto_t *described = settling_describe(worker, result);
    for (const struct reason *reason = REASONS; reason < REASONS + ARRAY_SIZE(REASONS); reason++) {
        size_t index;
        json_t *item;
        json_array_foreach(json_object_get(described, "waiting_for"), index, item) {
            if (!text_equal(json_get_string(item, "type", NULL), reason->type))
                continue;
            const char *url = json_get_string(item, "url", NULL);
            *sentence =
                url ? json_sprintf("%s (%s)", reason->text, url) : json_string(reason->text);
            return reason;
        }
    }
    return NULL;
}

void settling_notice(struct worker *worker, const struct settle_result *result)
{
    json_auto_t *why = NULL;
    if (explain(worker, result, &why))
        worker_notice(worker,
                      json_pack("{ss so}", "type", "screen.unsettled", "message",
                                json_sprintf("the last action may not have taken full "
                                             "effect yet: %s; look again before repeating it",
                                             json_string_value(why))));
}

bool settling_check_wait(struct call *call, const struct settle_result *result, struct error *err)
{
    json_auto_t *why = NULL;
    const struct reason *reason = explain(call->worker, result, &why);
    if (!reason)
        return true;
    if (reason->misdirects && call->method->flags & METHOD_INPUT && !is_method(call, "navigate"))
        return error_set(err, ERROR_TIMEOUT,
                         "the action before this one has not taken effect: %s; look at the screen, "
                         "and send this again if it still applies",
                         json_string_value(why));
    if (is_method(call, "screenshot"))
        call->unsettled = settling_describe(call->worker, result);
    else
        settling_notice(call->worker, result);
    return true;
}
