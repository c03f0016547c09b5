#include "server/worker/cdp/tab.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/cdp/address_bar.h"
#include "server/worker/cdp/console.h"
#include "server/worker/cdp/network.h"

#define TEXT_MAX (16 * KIB)
#define DIALOG_TEXT_MAX 1000
/* A page that loads slowly is reported without waiting for the end. */
#define REPORT_LOADING_MS 2000
/* Text is read this long after a load, when scripts have drawn and the agent has its screenshot. */
#define REPORT_QUIET_MS 500
/* A page that navigates in a loop cannot fill the replay faster than this. */
#define REPORT_GAP_MS 50

static void keep_text(char **slot, const json_t *object, const char *key, size_t limit)
{
    json_auto_t *text = cdp_clipped(object, key, limit);
    text_replace(slot, json_string_value(text));
}

bool cdp_tab_is_private(const struct cdp_tab *tab)
{
    return tab->cdp->private || tab->private_sessions > 0;
}

bool cdp_tab_is_blocked(const struct cdp_tab *tab)
{
    return tab->dialog || tab->crashed || (tab->loading && tab->pending_loader[0]);
}

json_t *cdp_tab_describe(const struct cdp_tab *tab)
{
    return json_pack("{ss ss}", "url", tab->url, "title", tab->title);
}

void cdp_tab_update(struct cdp_tab *tab, const json_t *info)
{
    const json_t *place = json_object_get(info, "embedderData");
    tab->in_window = place != NULL;
    tab->active = json_get_boolean(place, "tabActive", false);
    /* Between two pages Chromium may give no URL. */
    if (!tab->url || json_get_string(info, "url", "")[0])
        keep_text(&tab->url, info, "url", CDP_URL_MAX);
    keep_text(&tab->title, info, "title", CDP_TITLE_MAX);
}

/* Reports */

static void tab_report(struct cdp_tab *tab)
{
    if (!tab->unreported)
        return;
    tab->unreported = false;
    tab->reported_ms = clock_monotonic_ms();
    json_auto_t *data = cdp_tab_describe(tab);
    tab->cdp->ops->on_event(tab->cdp->owner, "page.navigated", data);
}

static void on_titled(void *owner, json_t *result, const struct error *err)
{
    struct cdp_tab *tab = owner;
    const json_t *info = json_object_get(result, "targetInfo");
    tab->fetching_title = false;
    if (info)
        cdp_tab_update(tab, info);
    tab_report(tab);
}

static void tab_report_with_title(struct cdp_tab *tab)
{
    if (tab->unreported && !tab->fetching_title) {
        tab->fetching_title = true;
        cdp_pipe_ask(tab->cdp->pipe, "", "Target.getTargetInfo",
                     json_pack("{ss}", "targetId", tab->id), on_titled, tab);
    }
}

static void finish_with_value(struct cdp_call *call, json_t *result)
{
    cdp_call_finish(call, json_incref(json_object_get(result, "value")));
}

static void evaluate(struct cdp_call *call, json_t *unused)
{
    cdp_call_evaluate(call, call->state, true, finish_with_value);
}

static void on_text(void *owner, json_t *result, const struct error *err)
{
    struct cdp_tab *tab = owner;
    tab->call = NULL;
    json_auto_t *text = cdp_clipped(result, "text", TEXT_MAX);
    if (json_string_length(text) == 0 || json_equal(text, tab->text))
        return;
    json_replace(&tab->text, json_incref(text));
    json_auto_t *data = json_pack("{ss sO}", "url", tab->url, "text", text);
    tab->cdp->ops->on_event(tab->cdp->owner, "page.text", data);
}

static void tab_evaluate(struct cdp_tab *tab, const char *expression, cdp_done_fn *done)
{
    static const struct cdp_call_kind KIND = {.begin = evaluate};
    cdp_cancel(tab->call);
    tab->call = cdp_call_new(tab->cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, tab);
    tab->call->frame = tab->page;
    tab->call->state = xstrdup(expression);
}

static void on_report(void *owner)
{
    struct cdp_tab *tab = owner;
    tab_report_with_title(tab);
    tab_evaluate(tab, "({text: document.body?.innerText.slice(0, 16384)})", on_text);
}

/* Reports something that a model could miss in a screenshot. Steals `data`. */
static void tab_announce(struct cdp_tab *tab, const char *type, json_t *data)
{
    json_object_update_missing_new(data, json_pack("{ss}", "url", tab->url));
    tab->cdp->ops->on_event(tab->cdp->owner, type, data);
    json_decref(data);
}

/* Page events */

static void tab_changed(const struct cdp_tab *tab)
{
    cdp_network_review_tab(tab);
    cdp_calls_wake(tab->cdp);
}

static void tab_stop(struct cdp_tab *tab)
{
    tab->loading = false;
    cdp_console_on_stop(tab);
    if (clock_monotonic_ms() - tab->reported_ms >= REPORT_GAP_MS)
        tab_report_with_title(tab);
    if (tab->text_due) {
        timer_start(&tab->report, REPORT_QUIET_MS);
        cdp_address_bar_on_load(tab);
    }
    tab->text_due = false;
}

static void tab_commit(struct cdp_tab *tab, const json_t *params)
{
    const json_t *frame = json_object_get(params, "frame");
    /* Report the previous page even if it navigated away before it had loaded. */
    if (clock_monotonic_ms() - tab->reported_ms >= REPORT_GAP_MS)
        tab_report(tab);
    cdp_cancel(STEAL(tab->call));

    tab->commits++;
    tab->pending_loader[0] = '\0';
    tab->unreachable = json_object_get(frame, "unreachableUrl") != NULL;
    keep_text(&tab->url, frame, tab->unreachable ? "unreachableUrl" : "url", CDP_URL_MAX);
    tab->title[0] = '\0';
    tab->unreported = tab->text_due = true;
    tab->dialog = tab->crashed = tab->in_history = false;
    cdp_network_log_leave(tab);
    timer_start(&tab->report, REPORT_LOADING_MS);
    bool restored = text_equal(json_get_string(params, "type", NULL), "BackForwardCacheRestore");
    cdp_console_on_commit(tab, restored);
    if (restored)
        tab_stop(tab);
    else
        tab->loading = true;
}

static void tab_move_within(struct cdp_tab *tab, const json_t *params)
{
    tab->commits++;
    tab->pending_loader[0] = '\0';
    if (text_equal(tab->url, json_get_string(params, "url", NULL)))
        return;
    keep_text(&tab->url, params, "url", CDP_URL_MAX);
    tab->unreported = true;
    if (!timer_running(&tab->report))
        timer_start(&tab->report, REPORT_QUIET_MS);
}

static void tab_open_dialog(struct cdp_tab *tab, const json_t *params)
{
    json_t *text = cdp_excerpt(tab->cdp, params, "message", DIALOG_TEXT_MAX);
    tab->dialog = true;
    tab->dialogs++;
    tab->dialog_opened_ns = uv_hrtime();
    if (!cdp_id_copy(tab->dialog_kind, json_get_string(params, "type", NULL)))
        cdp_id_copy(tab->dialog_kind, "alert");
    text_replace(&tab->dialog_text, json_string_value(text));
    keep_text(&tab->dialog_default, params, "defaultPrompt", TEXT_MAX);
    tab_announce(tab, "page.dialog", json_pack("{ss so}", "kind", tab->dialog_kind, "text", text));
}

static void tab_on_event(struct cdp_tab *tab, const char *method, const json_t *params)
{
    const json_t *frame = json_object_get(params, "frame");
    bool top = text_equal(json_get_string(params, "frameId", json_get_string(frame, "id", NULL)),
                          tab->page.id);

    if (top && text_equal(method, "Page.frameStartedNavigating")) {
        cdp_id_copy(tab->pending_loader, json_get_string(params, "loaderId", NULL));
        tab->in_history =
            text_equal(json_get_string(params, "navigationType", NULL), "historyDifferentDocument");
    } else if (top && text_equal(method, "Page.frameStartedLoading")) {
        tab->loading = tab->started = true;
    } else if (top && text_equal(method, "Page.frameNavigated")) {
        tab_commit(tab, params);
    } else if (top && text_equal(method, "Page.navigatedWithinDocument")) {
        tab_move_within(tab, params);
    } else if (text_equal(method, "Page.frameStoppedLoading")) {
        tab->stops++;
        if (top)
            tab_stop(tab);
    } else if (text_equal(method, "Page.javascriptDialogOpening")) {
        tab_open_dialog(tab, params);
    } else if (text_equal(method, "Page.javascriptDialogClosed")) {
        tab->dialog = false;
    } else if (text_equal(method, "Inspector.targetCrashed")) {
        tab->loading = tab->dialog = false;
        tab->crashed = true;
        cdp_network_detach(tab->cdp, tab->page.session);
        tab_announce(tab, "page.crashed", json_object());
    } else if (text_equal(method, "Page.windowOpen") &&
               !json_get_boolean(params, "userGesture", true)) {
        tab_announce(tab, "page.popup_blocked",
                     json_pack("{so}", "url", cdp_clipped(params, "url", CDP_URL_MAX)));
    } else {
        return;
    }
    tab_changed(tab);
}

void cdp_tabs_on_event(struct cdp *cdp, const struct cdp_session *session,
                       const struct cdp_message *event)
{
    struct cdp_tab *tab = cdp_tab_find(cdp, session->target);
    if (!tab || !text_equal(tab->page.session, session->id) ||
        !(text_after(event->method, "Page.") || text_after(event->method, "Inspector.")))
        return;
    struct error err;
    json_auto_t *params = cdp_message_body(event, &err);
    tab_on_event(tab, event->method, params);
}

/* Coming and going */

static json_t *auto_attach(const char *type)
{
    return json_pack("{sb sb sb s[{ss}]}", "autoAttach", true, "waitForDebuggerOnStart", false,
                     "flatten", true, "filter", "type", type);
}

void cdp_tabs_attach(struct cdp *cdp)
{
    /* A cloned guest still has the original's auto-attach, so reset it to be told of the tabs. */
    cdp_pipe_tell(cdp->pipe, "", "Target.setAutoAttach",
                  json_pack("{sb sb sb}", "autoAttach", false, "waitForDebuggerOnStart", false,
                            "flatten", true));
    cdp_pipe_tell(cdp->pipe, "", "Target.setAutoAttach", auto_attach("tab"));
}

static void tab_new(struct cdp *cdp, const struct cdp_session *session, const json_t *info)
{
    size_t count = 0;
    struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &cdp->tabs, in_cdp)
        count++;
    if (count == CDP_TABS_MAX)
        return;

    tab = NEW(struct cdp_tab);
    tab->cdp = cdp;
    cdp_id_copy(tab->id, session->target);
    cdp_id_copy(tab->session, session->id);
    cdp_id_copy(tab->context, json_get_string(info, "browserContextId", NULL));
    cdp_tabs_name(cdp, tab);
    cdp_tab_update(tab, info);
    cdp_log_init(&tab->console, clock_wall_ms());
    cdp_log_init(&tab->network, clock_wall_ms());
    timer_init(&tab->report, cdp->loop, on_report, tab);
    TAILQ_INSERT_TAIL(&cdp->tabs, tab, in_cdp);
    cdp_pipe_tell(cdp->pipe, tab->session, "Target.setAutoAttach", auto_attach("page"));
}

/* The load may have begun, and even ended, before we listened. */
static void on_state(void *owner, json_t *result, const struct error *err)
{
    struct cdp_tab *tab = owner;
    tab->call = NULL;
    tab->unreported = tab->text_due =
        result && !text_equal(json_get_string(result, "url", NULL), "about:blank");
    bool complete = err || text_equal(json_get_string(result, "state", NULL), "complete");
    if (tab->started ? !tab->loading : complete)
        tab_stop(tab);
    tab_changed(tab);
}

/* Catches a missed Page.frameNavigated. The browser process reports a load's start and end, but
 * only the renderer reports the commit, and in a new tab that can come before Page.enable. */
static void on_frames(void *owner, json_t *result, const struct error *err)
{
    struct cdp_tab *tab = owner;
    const json_t *tree = json_object_get(result, "frameTree");
    const char *loader = json_get_string(json_object_get(tree, "frame"), "loaderId", "");
    if (!tab->pending_loader[0] || !text_equal(loader, tab->pending_loader))
        return;
    bool stopped = !tab->loading;
    tab_commit(tab, tree);
    if (stopped)
        tab_stop(tab);
    tab_changed(tab);
}

/* Chromium pauses a popup and its opener until an attached session resumes it. If a client asked
 * for new targets to wait, leave that to the client, which has its own set-up to do first. */
static void let_run(struct cdp *cdp, const struct cdp_session *session)
{
    const struct cdp_session *other;
    TAILQ_FOREACH(other, cdp_pipe_sessions(cdp->pipe), in_pipe)
        if (other->held_since_ms && (text_equal(other->target, session->target) ||
                                     text_equal(other->target, session->parent->target)))
            return;
    cdp_pipe_tell(cdp->pipe, session->id, "Runtime.runIfWaitingForDebugger", NULL);
}

static void tab_attach_page(struct cdp_tab *tab, const struct cdp_session *session)
{
    cdp_id_copy(tab->page.id, session->target);
    cdp_id_copy(tab->page.session, session->id);
    cdp_pipe_tell(tab->cdp->pipe, session->id, "Page.enable", NULL);
    cdp_network_attach(tab->cdp, session, true);
    cdp_console_attach(tab->cdp, session, true, false);
    let_run(tab->cdp, session);
    cdp_pipe_ask(tab->cdp->pipe, session->id, "Page.getFrameTree", NULL, on_frames, tab);
    tab->loading = true;
    tab_evaluate(tab, "({state: document.readyState, url: location.href})", on_state);
    tab_changed(tab);
}

void cdp_tabs_on_attached(void *owner, struct cdp_session *session, const json_t *params)
{
    struct cdp *cdp = owner;
    const json_t *info = json_object_get(params, "targetInfo");
    const char *type = json_get_string(info, "type", NULL);
    struct cdp_tab *parent = cdp_tab_find(cdp, session->parent->target);
    bool frame = text_equal(type, "iframe");

    if (text_equal(type, "tab") && !cdp_tab_find(cdp, session->target)) {
        tab_new(cdp, session, info);
    } else if (parent && text_equal(type, "page") && !json_object_get(info, "subtype")) {
        tab_attach_page(parent, session);
    } else if (session->parent->parent && (frame || text_equal(type, "worker"))) {
        if (frame)
            cdp_pipe_tell(cdp->pipe, session->id, "Page.enable", NULL);
        cdp_network_attach(cdp, session, frame);
        cdp_console_attach(cdp, session, frame,
                           !json_get_boolean(params, "waitingForDebugger", false));
        cdp_pipe_tell(cdp->pipe, session->id, "Runtime.runIfWaitingForDebugger", NULL);
    }
}

static void tab_free(struct cdp_tab *tab)
{
    TAILQ_REMOVE(&tab->cdp->tabs, tab, in_cdp);
    cdp_pipe_forget(tab->cdp->pipe, tab);
    cdp_cancel(tab->call);
    timer_free(&tab->report);
    json_decref(tab->text);
    cdp_log_free(&tab->console);
    cdp_log_free(&tab->network);
    free(tab->dialog_text);
    free(tab->dialog_default);
    free(tab->url);
    free(tab->title);
    free(tab);
}

void cdp_tabs_on_detached(void *owner, const struct cdp_session *session)
{
    struct cdp *cdp = owner;
    struct cdp_tab *tab = cdp_tab_find(cdp, session->target);
    cdp_network_detach(cdp, session->id);
    if (!tab || !text_equal(tab->session, session->id))
        return;
    tab_report(tab);
    tab_free(tab);
    cdp_calls_wake(cdp);
}

void cdp_tabs_free(struct cdp *cdp)
{
    struct cdp_tab *tab;
    TAILQ_FOREACH_SAFE(tab, &cdp->tabs, in_cdp)
        tab_free(tab);
}
