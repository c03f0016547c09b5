#include "server/worker/cdp/call.h"

#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/tab.h"

/* No event says that a tab has become its window's active one. */
#define SHOWING_RETRY_MS 250

static void find_showing(struct cdp_call *call, json_t *unused);

void cdp_cancel(struct cdp_call *call)
{
    if (!call)
        return;
    TAILQ_REMOVE(&call->cdp->calls, call, in_cdp);
    cdp_pipe_forget(call->cdp->pipe, call);
    if (call->kind->clean_up)
        call->kind->clean_up(call);
    stream_close(call->windows, NULL);
    timer_free(&call->deadline);
    timer_free(&call->wake);
    json_decref(call->script);
    free(call->refusal);
    free(call->state);
    free(call);
}

static void call_end(struct cdp_call *call, json_t *result, const struct error *err)
{
    cdp_done_fn *done = call->done;
    void *owner = call->owner;
    cdp_cancel(call);
    done(owner, result, err);
}

void cdp_call_finish(struct cdp_call *call, json_t *result)
{
    call_end(call, result, NULL);
    json_decref(result);
}

void cdp_call_fail(struct cdp_call *call, const struct error *err)
{
    struct error copy = *err;
    call_end(call, NULL, &copy);
}

static void on_deadline(void *owner)
{
    struct cdp_call *call = owner;
    if (!call->cdp->ready)
        cdp_call_fail(call, ERROR(ERROR_TIMEOUT, "the browser has not started; try again"));
    else if (call->kind->on_timeout)
        call->kind->on_timeout(call);
    else
        cdp_call_fail(call, ERROR(ERROR_TIMEOUT, "the page is too busy to answer"));
}

static void on_wake(void *owner)
{
    struct cdp_call *call = owner;
    if (call->refusal) {
        cdp_call_fail(call, call->refusal);
    } else if (call->waiting && call->cdp->ready) {
        call->waiting = false;
        call->next(call, NULL);
    } else if (call->on_tabs_changed) {
        call->on_tabs_changed(call, NULL);
    }
}

void cdp_calls_wake(struct cdp *cdp)
{
    struct cdp_call *call;
    TAILQ_FOREACH(call, &cdp->calls, in_cdp)
        if (call->waiting || call->on_tabs_changed)
            timer_start(&call->wake, 0);
}

void cdp_call_wait(struct cdp_call *call, cdp_step_fn *next)
{
    call->next = next;
    call->waiting = true;
}

void cdp_call_start(struct cdp_call *call, uint64_t delay_ms)
{
    call->after = call->kind->begin;
    cdp_call_wait(call, call->kind->in_showing_tab ? find_showing : call->kind->begin);
    timer_start(&call->wake, delay_ms);
}

struct cdp_call *cdp_call_new(struct cdp *cdp, const struct cdp_call_kind *kind,
                              uint64_t timeout_ms, cdp_done_fn *done, void *owner)
{
    struct cdp_call *call = NEW(struct cdp_call);
    *call = (struct cdp_call){
        .cdp = cdp,
        .state = kind->state_size ? xcalloc(1, kind->state_size) : NULL,
        .kind = kind,
        .done = done,
        .owner = owner,
    };
    TAILQ_INSERT_TAIL(&cdp->calls, call, in_cdp);
    timer_init(&call->deadline, cdp->loop, on_deadline, call);
    timer_init(&call->wake, cdp->loop, on_wake, call);
    cdp_call_start(call, 0);
    timer_start(&call->deadline, timeout_ms);
    return call;
}

static void call_fail_soon(struct cdp_call *call, const struct error *err)
{
    if (!call->refusal) {
        call->refusal = NEW(struct error);
        *call->refusal = *err;
    }
    timer_start(&call->wake, 0);
}

void cdp_calls_fail(struct cdp *cdp, const struct error *why)
{
    struct cdp_call *call;
    TAILQ_FOREACH(call, &cdp->calls, in_cdp)
        call_fail_soon(call, why);
}

struct cdp_call *cdp_call_refused(struct cdp *cdp, const struct error *err, cdp_done_fn *done,
                                  void *owner)
{
    static const struct cdp_call_kind KIND = {0};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    call_fail_soon(call, err);
    return call;
}

static void on_reply(void *owner, json_t *result, const struct error *err)
{
    struct cdp_call *call = owner;
    if (!err || (call->ignore_error && call->cdp->ready))
        call->next(call, result);
    else if (call->kind->on_error && call->cdp->ready)
        call->kind->on_error(call, err);
    else
        cdp_call_fail(call, err);
}

void cdp_call_ask(struct cdp_call *call, const char *session, const char *method, json_t *params,
                  cdp_step_fn *next)
{
    call->next = next;
    call->ignore_error = false;
    cdp_pipe_ask(call->cdp->pipe, session, method, params, on_reply, call);
}

void cdp_call_try(struct cdp_call *call, const char *session, const char *method, json_t *params,
                  cdp_step_fn *next)
{
    cdp_call_ask(call, session, method, params, next);
    call->ignore_error = true;
}

/* Frames */

static void on_evaluated(struct cdp_call *call, json_t *result)
{
    if (json_object_get(result, "exceptionDetails"))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page cannot be examined"));
    else
        call->after(call, json_object_get(result, "result"));
}

static void on_world(struct cdp_call *call, json_t *result)
{
    json_object_set(call->script, "contextId", json_object_get(result, "executionContextId"));
    if (json_object_get(call->script, "contextId"))
        cdp_call_ask(call, call->frame.session, "Runtime.evaluate", STEAL(call->script),
                     on_evaluated);
    else
        cdp_call_fail(call, ERROR(ERROR_GUEST_FAILED, "the page cannot be examined"));
}

bool cdp_call_fail_if_stopped(struct cdp_call *call)
{
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (tab && tab->crashed)
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the tab has crashed; reload it"));
    else if (tab && tab->dialog)
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page is showing a dialog; answer it"));
    else
        return false;
    return true;
}

static void on_tabs_changed(struct cdp_call *call, json_t *unused)
{
    cdp_call_fail_if_stopped(call);
}

void cdp_call_evaluate(struct cdp_call *call, const char *expression, bool by_value,
                       cdp_step_fn *next)
{
    if (cdp_call_fail_if_stopped(call))
        return;
    if (!call->on_tabs_changed)
        call->on_tabs_changed = on_tabs_changed;
    call->after = next;
    json_replace(&call->script,
                 json_pack("{ss sb sb sb sb}", "expression", expression, "returnByValue", by_value,
                           "awaitPromise", true, "silent", true, "disableBreaks", true));
    cdp_call_ask(call, call->frame.session, "Page.createIsolatedWorld",
                 json_pack("{ss ss}", "frameId", call->frame.id, "worldName", "deskbox"), on_world);
}

/* Attaching succeeds only for a frame in another process. Any other keeps its parent's session. */
static void on_entered(struct cdp_call *call, json_t *result)
{
    if (result)
        cdp_id_copy(call->frame.session, json_get_string(result, "sessionId", NULL));
    call->after(call, NULL);
}

void cdp_call_enter(struct cdp_call *call, const char *frame_id, cdp_step_fn *next)
{
    if (!cdp_id_copy(call->frame.id, frame_id)) {
        cdp_call_fail(call, ERROR(ERROR_GUEST_FAILED, "Chromium gave a malformed frame id"));
        return;
    }
    call->after = next;
    call->next = on_entered;
    call->ignore_error = true;
    cdp_pipe_attach(call->cdp->pipe, frame_id, NULL, on_reply, call);
}

/* The tab that is showing */

static void show(struct cdp_call *call, const json_t *windows)
{
    const struct cdp_tab *tab = cdp_tabs_showing(call->cdp, windows);
    if (tab && tab->page.id[0]) {
        call->frame = tab->page;
        call->after(call, NULL);
    } else {
        cdp_call_wait(call, find_showing);
        timer_start(&call->wake, SHOWING_RETRY_MS);
    }
}

static void on_windows(void *owner, json_t *result, const struct error *err)
{
    struct cdp_call *call = owner;
    call->windows = NULL;
    show(call, json_object_get(result, "items"));
}

/* Each window has an active tab, and only the desktop knows which window is on top. */
static void on_targets(struct cdp_call *call, json_t *result)
{
    static const struct stream_ops OPS = {.on_close = on_windows};

    if (cdp_tabs_update(call->cdp, result) > 1)
        call->windows =
            stream_open(call->cdp->guest, json_pack("{ss}", "op", "windows"), &OPS, call);
    else
        show(call, NULL);
}

static void find_showing(struct cdp_call *call, json_t *unused)
{
    cdp_call_ask(call, "", "Target.getTargets", cdp_tabs_query(), on_targets);
}

void cdp_call_find_showing(struct cdp_call *call, cdp_step_fn *next)
{
    call->after = next;
    find_showing(call, NULL);
}
