/* The calls that list, open, show and close tabs, and answer their dialogs. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/tab.h"

/* No event says that a tab has come forward. */
#define SHOWN_RETRY_MS 20

struct tab_call {
    json_t *params;
    cdp_tab_fn *act;
    char target[CDP_ID_SIZE]; /* of the tab that is to come forward, or to go */
    json_t *result;
};

static bool is_listed(const struct cdp_tab *tab)
{
    return tab->in_window && tab->page.id[0];
}

static json_t *describe(const struct cdp_tab *tab)
{
    json_t *item = json_pack("{ss}", "id", tab->name);
    json_object_update_new(item, cdp_tab_describe(tab));
    return item;
}

struct cdp_tab *cdp_tab_choose(struct cdp_call *call, const json_t *params)
{
    const char *name = json_get_string(params, "tab", NULL);
    struct cdp_tab *tab =
        name ? cdp_tab_named(call->cdp, name) : cdp_tab_find(call->cdp, call->frame.id);
    if (tab && is_listed(tab))
        return tab;
    cdp_call_fail(call, ERROR(ERROR_NOT_FOUND,
                              "there is no tab \"%.60s\"; it may have been closed, so list the "
                              "tabs again",
                              name ? name : ""));
    return NULL;
}

static void on_showing(struct cdp_call *call, json_t *unused)
{
    const struct tab_call *state = call->state;
    struct cdp_tab *tab = cdp_tab_choose(call, state->params);
    if (tab)
        state->act(call, tab, state->params);
}

static void on_timeout(struct cdp_call *call)
{
    cdp_call_fail(call, ERROR(ERROR_TIMEOUT, "the browser did not respond; a dialog of its own, "
                                             "such as the file dialog, may be open"));
}

static void clean_up(struct cdp_call *call)
{
    const struct tab_call *state = call->state;
    json_decref(state->params);
    json_decref(state->result);
}

struct cdp_call *cdp_tab_call(struct cdp *cdp, json_t *params, cdp_tab_fn *act, cdp_done_fn *done,
                              void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = on_showing,
                                              .in_showing_tab = true,
                                              .on_timeout = on_timeout,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct tab_call)};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    *(struct tab_call *)call->state = (struct tab_call){.params = json_incref(params), .act = act};
    return call;
}

/* Listing */

static void list(struct cdp_call *call, struct cdp_tab *showing, const json_t *params)
{
    json_t *items = json_array();
    const struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &call->cdp->tabs, in_cdp) {
        if (!is_listed(tab))
            continue;
        json_t *item = describe(tab);
        json_object_set_new(item, "active", json_boolean(tab == showing));
        if (tab->dialog)
            json_object_set_new(
                item, "dialog",
                json_pack("{ss ss}", "kind", tab->dialog_kind, "text", tab->dialog_text));
        json_array_append_new(items, item);
    }
    cdp_call_finish(call, json_pack("{so}", "items", items));
}

struct cdp_call *cdp_tab_list(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    return cdp_tab_call(cdp, NULL, list, done, owner);
}

/* Opening and showing */

static void await_shown(struct cdp_call *call, json_t *unused);

static void finish_if_shown(struct cdp_call *call, json_t *unused)
{
    const struct tab_call *state = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, state->target);
    if (tab == cdp_tab_find(call->cdp, call->frame.id)) {
        cdp_call_finish(call, describe(tab));
        return;
    }
    cdp_call_wait(call, await_shown);
    timer_start(&call->wake, SHOWN_RETRY_MS);
}

static void await_shown(struct cdp_call *call, json_t *unused)
{
    cdp_call_find_showing(call, finish_if_shown);
}

static void on_opened(struct cdp_call *call, json_t *result)
{
    struct tab_call *state = call->state;
    cdp_id_copy(state->target, json_get_string(result, "targetId", NULL));
    cdp_call_ask(call, "", "Target.activateTarget", json_pack("{ss}", "targetId", state->target),
                 await_shown);
}

static void open_blank(struct cdp_call *call, struct cdp_tab *showing, const json_t *params)
{
    cdp_call_ask(call, "", "Target.createTarget", json_pack("{ss}", "url", "about:blank"),
                 on_opened);
}

struct cdp_call *cdp_tab_open(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    return cdp_tab_call(cdp, NULL, open_blank, done, owner);
}

/* This also raises its window, and gives its page the keyboard. */
static void show(struct cdp_call *call, struct cdp_tab *tab, const json_t *params)
{
    struct tab_call *state = call->state;
    cdp_id_copy(state->target, tab->id);
    cdp_call_ask(call, tab->page.session, "Page.bringToFront", NULL, await_shown);
}

struct cdp_call *cdp_tab_switch(struct cdp *cdp, json_t *params, cdp_done_fn *done, void *owner)
{
    return cdp_tab_call(cdp, params, show, done, owner);
}

/* Closing */

static void finish_with_showing(struct cdp_call *call, json_t *unused)
{
    cdp_call_finish(call, describe(cdp_tab_find(call->cdp, call->frame.id)));
}

static void await_gone(struct cdp_call *call, json_t *unused)
{
    const struct tab_call *state = call->state;
    if (cdp_tab_find(call->cdp, state->target))
        cdp_call_wait(call, await_gone);
    else
        cdp_call_find_showing(call, finish_with_showing);
}

/* Unlike Page.close, this does not ask the page, so it also closes one that is stuck. */
static void close_tab(struct cdp_call *call, struct cdp_tab *tab, const json_t *params)
{
    struct tab_call *state = call->state;
    cdp_id_copy(state->target, tab->id);
    cdp_tabs_keep_one(call->cdp, tab->id);
    cdp_call_ask(call, "", "Target.closeTarget", json_pack("{ss}", "targetId", tab->page.id),
                 await_gone);
}

struct cdp_call *cdp_tab_close(struct cdp *cdp, json_t *params, cdp_done_fn *done, void *owner)
{
    return cdp_tab_call(cdp, params, close_tab, done, owner);
}

/* Dialogs */

static void on_answered(struct cdp_call *call, json_t *unused)
{
    struct tab_call *state = call->state;
    cdp_call_finish(call, STEAL(state->result));
}

static void fail_for_no_dialog(struct cdp_call *call)
{
    const struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &call->cdp->tabs, in_cdp)
        if (tab->dialog)
            break;
    cdp_call_fail(call, tab ? ERROR(ERROR_WRONG_STATE,
                                    "the dialog is in the tab %s; switch to it first", tab->name)
                            : ERROR(ERROR_WRONG_STATE, "no page is showing a dialog"));
}

static void answer(struct cdp_call *call, struct cdp_tab *tab, const json_t *params)
{
    struct tab_call *state = call->state;
    const char *text = json_get_string(params, "text", NULL);
    if (!tab->dialog) {
        fail_for_no_dialog(call);
    } else if (text && !text_equal(tab->dialog_kind, "prompt")) {
        cdp_call_fail(call, ERROR(ERROR_BAD_REQUEST, "this %s dialog takes no text; leave it out",
                                  tab->dialog_kind));
    } else {
        state->result = json_pack("{ss ss}", "kind", tab->dialog_kind, "text", tab->dialog_text);
        cdp_call_ask(call, tab->page.session, "Page.handleJavaScriptDialog",
                     json_pack("{sb ss}", "accept", json_get_boolean(params, "accept", false),
                               "promptText", text ? text : tab->dialog_default),
                     on_answered);
    }
}

struct cdp_call *cdp_answer_dialog(struct cdp *cdp, json_t *params, cdp_done_fn *done, void *owner)
{
    return cdp_tab_call(cdp, params, answer, done, owner);
}
