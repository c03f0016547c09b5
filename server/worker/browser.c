#include "server/worker/browser.h"

#include "common/text.h"
#include "server/protocol/methods.h"
#include "server/protocol/visibility.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/cdp/requests.h"
#include "server/worker/control.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/events.h"
#include "server/worker/gate.h"
#include "server/worker/observe.h"
#include "server/worker/runs.h"
#include "server/worker/screen/settle.h"
#include "server/worker/secrets.h"
#include "server/worker/settling.h"
#include "server/worker/sleep.h"

#define NOTICE_URL_MAX 200

/* What to tell the model of an event, or NULL. */
static json_t *message_of(const char *type, const json_t *data)
{
    const char *url = json_get_string(data, "url", "");
    int length = (int)text_fitting(url, MIN(strcspn(url, "?#"), NOTICE_URL_MAX));
    if (text_equal(type, "page.crashed"))
        return json_sprintf("the tab with %.*s has crashed; reload it", length, url);
    if (text_equal(type, "page.popup_blocked"))
        return json_sprintf("the browser blocked a popup for %.*s, because no click opened it; the "
                            "icon in the address bar can allow it",
                            length, url);
    if (!text_equal(type, "page.dialog"))
        return NULL;
    const char *kind = json_get_string(data, "kind", "");
    if (text_equal(kind, "beforeunload"))
        return json_sprintf("%.*s asks whether to leave it; answer the dialog", length, url);
    return json_sprintf("%.*s waits for an answer to its %s dialog, whose text is: %s", length, url,
                        kind, json_get_string(data, "text", ""));
}

static void notice_page_event(struct worker *worker, const char *type, const json_t *data)
{
    json_t *notice = json_pack("{ss so}", "type", type, "message", message_of(type, data));
    if (notice)
        worker_notice(worker, notice);
}

static void on_event(void *owner, const char *type, json_t *data)
{
    struct worker *worker = owner;
    if (control_private(worker->control) && text_after(type, "page."))
        return;
    if (worker->events)
        events_note(worker->events, type, NULL, json_incref(data));
    if (text_equal(type, "page.navigated")) {
        json_replace(&worker->page, json_copy(data));
        worker_report(worker);
    } else if (text_equal(type, "browser.restarted") && worker->events) {
        worker_notice(worker, json_pack("{ss ss}", "type", type, "message",
                                        "the browser stopped and was started again"));
    } else if (!control_held(worker->control)) {
        notice_page_event(worker, type, data);
    }
}

static void on_page_disclosed(void *owner, json_t *page, const struct error *err)
{
    struct worker *worker = owner;
    if (worker->phase != WORKER_RUNNING)
        return;
    if (err) {
        json_decref(STEAL(worker->page));
        worker_report(worker);
    } else if (!json_equal(page, worker->page)) {
        on_event(worker, "page.navigated", page);
    }
}

/* It asks for the tab that is showing, since the last to navigate may be one that was closed. */
void browser_disclose_page(struct worker *worker)
{
    if (worker->cdp)
        cdp_page(worker->cdp, on_page_disclosed, worker);
}

/* The multiplexer's handle for a CDP client is that client's actor. */
static bool on_command(void *owner, void *actor, json_t *command, struct error *err)
{
    struct worker *worker = owner;
    const char *method = json_get_string(command, "method", "");
    worker_touch(worker);
    if (text_after(method, "Input.") || text_after(method, "Page.navigate")) {
        settle_begin(worker->settle);
        settle_acted(worker->settle, SETTLE_ACTION_PLAIN);
        worker->last_input = INPUT_OTHER;
    }
    return gate_pass(worker, &CDP_COMMAND, actor, "cdp.command", json_incref(command), err);
}

static void on_client_gone(void *owner, void *actor)
{
    json_decref(actor);
}

static void on_request(void *owner, enum requests_change change)
{
    struct worker *worker = owner;
    static const enum settle_progress PROGRESS[] = {
        [REQUESTS_POLLED] = SETTLE_POLLED,
        [REQUESTS_ENDED] = SETTLE_ANSWERED,
        [REQUESTS_SUBMITTED] = SETTLE_SUBMITTED,
        [REQUESTS_LOADED] = SETTLE_LOADED,
    };
    settle_note(worker->settle, PROGRESS[change]);
}

static void on_download(void *owner, const char *guid, const char *name, const char *url)
{
    struct worker *worker = owner;
    if (worker->downloads)
        downloads_announce(worker->downloads, guid, name, url);
}

static json_t *mask(void *owner, json_t *texts)
{
    return secrets_mask(owner, texts);
}

struct use {
    struct worker *worker;
    struct sleep_hold hold;
};

static void on_awake(void *owner, const struct error *err)
{
    AUTO_FREE struct use *use = owner;
    sleep_release(&use->hold);
    cdp_proceed(use->worker->cdp, err);
}

/* Every client has passed the gate, since a takeover or a change of policy disconnects it. */
static bool on_use(void *owner, void *actor)
{
    AUTO_FREE struct use *use = NEW(struct use);
    use->worker = owner;
    if (!sleep_hold(owner, &use->hold, actor, on_awake, use)) {
        use = NULL;
        return false;
    }
    sleep_release(&use->hold);
    return true;
}

void browser_prepare(struct worker *worker)
{
    static const struct cdp_ops OPS = {on_event,    on_command, on_client_gone, on_request,
                                       on_download, mask,       on_use};
    if (!worker->cdp)
        worker->cdp = cdp_new(worker->loop, &OPS, worker);
    cdp_set_limits(worker->cdp, (size_t)worker->limits.cdp_clients,
                   (size_t)worker->limits.cdp_message_bytes);
}

void browser_open(struct worker *worker)
{
    browser_prepare(worker);
    cdp_connect(worker->cdp, worker->guest);
}

void browser_close(struct worker *worker, const struct error *why)
{
    settle_give_up(worker->settle);
    cdp_disconnect(worker->cdp, why);
}

void browser_check_policy(struct worker *worker)
{
    struct error err;
    if (!gate_policy_allows(worker->policy, CDP_SOCKET.flags, &err))
        cdp_detach_all(worker->cdp, &err);
}

void browser_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    json_t *actor = json_object_get(head, "actor");
    const char *target = json_get_string(head, "target", NULL);
    struct error err;
    if (target ? cdp_attach_target(worker->cdp, target, stream, actor, &err)
               : cdp_attach(worker->cdp, stream, actor, &err)) {
        json_incref(actor);
        worker_touch(worker);
    } else {
        stream_fail(stream, &err);
    }
}

static void on_page_painted(void *owner, const struct settle_result *result,
                            const struct error *err)
{
    struct call *call = owner;
    call->settle = NULL;
    if (result && !result->settled)
        json_object_update_new(call->result, settling_describe(call->worker, result));
    call_finish(call, STEAL(call->result));
}

/* A page loads before it is painted, so wait for the screen too, or the next click would miss. */
static void on_page_loaded(void *owner, json_t *page, const struct error *err)
{
    struct call *call = owner;
    if (err || observe_wanted(call)) {
        call_on_result(call, page, err);
        return;
    }
    call->cdp = NULL;
    call->result = json_copy(page);
    settling_call_ran(call);
    call->settle = settle_wait(call->worker->settle, SETTLE_UNTIL_SETTLED, call->mark,
                               SETTLE_DEFAULT_TIMEOUT, on_page_painted, call);
}

void run_navigate(struct call *call)
{
    if (!json_object_get(call->params, "url") == !json_object_get(call->params, "history"))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give either url or history"));
    else
        call->cdp = cdp_navigate(call->worker->cdp, call->params, on_page_loaded, call);
}

static void on_page_found(void *owner, json_t *page, const struct error *err)
{
    struct call *call = owner;
    json_auto_t *shown = visibility_of_tab(call->caller.role, page);
    call_on_result(call, shown, err);
}

void run_page(struct call *call)
{
    call->cdp = cdp_page(call->worker->cdp, on_page_found, call);
}

void run_cdp_version(struct call *call)
{
    call->cdp = cdp_version(call->worker->cdp, call_on_result, call);
}

void run_cdp_list(struct call *call)
{
    call->cdp = cdp_list(call->worker->cdp, call_on_result, call);
}
