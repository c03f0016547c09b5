#include "server/worker/cdp/network.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/cdp/console.h"
#include "server/worker/cdp/requests.h"

/* Enough to tell one query from another at an address that serves them all. */
#define POST_DATA_MAX 1024
/* A longer event is about a data: URL, or carries a WebSocket's message. It is not parsed. */
#define EVENT_MAX (256 * KIB)

static void report(struct cdp *cdp, enum requests_change change)
{
    if (change != REQUESTS_SAME)
        cdp->ops->on_request(cdp->owner, change);
}

void cdp_network_attach(struct cdp *cdp, const struct cdp_session *session, bool has_frames)
{
    /* Chromium would otherwise keep every body, in case we asked for it. */
    cdp_pipe_tell(cdp->pipe, session->id, "Network.enable",
                  json_pack("{si si si}", "maxTotalBufferSize", 1, "maxResourceBufferSize", 1,
                            "maxPostDataSize", POST_DATA_MAX));
    /* New frames and workers start paused, or we would miss their first requests. */
    if (has_frames)
        cdp_pipe_tell(cdp->pipe, session->id, "Target.setAutoAttach",
                      json_pack("{sb sb sb s[{ss}{ss}]}", "autoAttach", true,
                                "waitForDebuggerOnStart", true, "flatten", true, "filter", "type",
                                "iframe", "type", "worker"));
}

void cdp_network_detach(struct cdp *cdp, const char *session)
{
    report(cdp, requests_drop_session(cdp->requests, session));
}

void cdp_network_on_event(struct cdp *cdp, const struct cdp_session *session,
                          const struct cdp_message *event)
{
    struct cdp_tab *owner = cdp_network_log_wants(event) ? cdp_tab_of(cdp, session) : NULL;
    if ((!owner && !requests_wants(event->method)) || event->body.length > EVENT_MAX)
        return;
    const struct cdp_tab *tab = cdp_tab_find(cdp, session->target);
    struct requests_source source = {session->id, tab ? tab->page.id : NULL, clock_monotonic_ms()};
    struct error err;
    json_auto_t *params = cdp_message_body(event, &err);
    if (owner)
        cdp_network_log_event(owner, event->method, params);
    report(cdp, requests_on_event(cdp->requests, source, event->method, params));
}

void cdp_network_review_tab(const struct cdp_tab *tab)
{
    struct requests_source source = {tab->page.session, tab->page.id, clock_monotonic_ms()};
    report(tab->cdp, requests_set_loading(tab->cdp->requests, source, tab->loading));
}

void cdp_watch_requests(struct cdp *cdp, bool new_action)
{
    requests_watch(cdp->requests, new_action, clock_monotonic_ms());
}

void cdp_unwatch_requests(struct cdp *cdp, bool given_up)
{
    requests_unwatch(cdp->requests, given_up);
}

void cdp_list_requests(struct cdp *cdp, json_t *list, size_t most)
{
    /* A dialog blocks its page, so wait for no request: the dialog is the action's result. */
    const struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &cdp->tabs, in_cdp)
        if (tab->dialog)
            return;
    requests_list(cdp->requests, clock_monotonic_ms(), list, most);
}
