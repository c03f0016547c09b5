#include "server/worker/cdp/cdp.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/cdp/client.h"
#include "server/worker/cdp/console.h"
#include "server/worker/cdp/network.h"
#include "server/worker/cdp/refs.h"

#define SPOOL "/var/spool/deskbox"

/* Only the pipe's own session ever sets this: Chromium undoes it when the session that set it
 * ends. */
void cdp_spool_downloads(struct cdp *cdp, const char *context)
{
    cdp_pipe_tell(cdp->pipe, "", "Browser.setDownloadBehavior",
                  json_pack("{ss ss sb ss*}", "behavior", "allowAndName", "downloadPath", SPOOL,
                            "eventsEnabled", true, "browserContextId", context));
}

json_t *cdp_excerpt(const struct cdp *cdp, const json_t *object, const char *key, size_t limit)
{
    json_auto_t *texts = json_pack("[s]", json_get_string(object, key, ""));
    if (cdp->ops->mask)
        texts = cdp->ops->mask(cdp->owner, texts);
    const char *text = json_string_value(json_array_get(texts, 0));
    return json_lossy(text, text_fitting(text, limit));
}

static void report_download(struct cdp *cdp, const struct cdp_message *event, bool begins)
{
    struct error err;
    json_auto_t *params = cdp_message_body(event, &err);
    char guid[CDP_ID_SIZE];
    if (!cdp_id_copy(guid, json_get_string(params, "guid", NULL)))
        return;
    if (begins)
        cdp->ops->on_download(cdp->owner, guid, json_get_string(params, "suggestedFilename", ""),
                              json_get_string(params, "url", ""));
    else if (text_equal(json_get_string(params, "state", NULL), "canceled"))
        cdp->ops->on_download(cdp->owner, guid, NULL, NULL);
}

static void on_event(void *owner, struct cdp_session *session, const struct cdp_message *event)
{
    struct cdp *cdp = owner;
    /* An incognito window that a person opens is not a CDP browser context, so its downloads are
     * reported only by Page events. */
    const char *browser = text_after(event->method, "Browser.download");
    const char *download = browser ? browser : text_after(event->method, "Page.download");
    if (download)
        report_download(cdp, event, text_equal(download, "WillBegin"));
    else
        cdp_tabs_on_event(cdp, session, event);
    cdp_network_on_event(cdp, session, event);
    cdp_console_on_event(cdp, session, event);
    if (browser)
        cdp_clients_report_download(cdp, event);
}

static void on_contexts(void *owner, json_t *result, const struct error *err)
{
    struct cdp *cdp = owner;
    if (err)
        return;
    const json_t *contexts = json_object_get(result, "browserContextIds");
    for (size_t i = 0; i < json_array_size(contexts); i++)
        cdp_spool_downloads(cdp, json_string_value(json_array_get(contexts, i)));
    cdp_id_copy(cdp->default_context, json_get_string(result, "defaultBrowserContextId", NULL));

    cdp->ready = true;
    cdp_clients_wake(cdp);
    cdp_calls_wake(cdp);
    if (cdp->restarted) {
        json_auto_t *data = json_object();
        cdp->ops->on_event(cdp->owner, "browser.restarted", data);
    }
}

static void on_open(void *owner)
{
    struct cdp *cdp = owner;
    cdp_spool_downloads(cdp, NULL);
    cdp_tabs_attach(cdp);
    cdp_pipe_ask(cdp->pipe, "", "Target.getBrowserContexts", NULL, on_contexts, cdp);
}

static void on_close(void *owner, const struct error *why)
{
    struct cdp *cdp = owner;
    if (!cdp->ready)
        return;
    cdp->ready = false;
    cdp->restarted = true;
    cdp_detach_all(cdp, why);
    cdp_calls_fail(cdp, why);
}

static void on_drain(void *owner)
{
    cdp_clients_wake(owner);
}

void cdp_set_limits(struct cdp *cdp, size_t clients, size_t message_bytes)
{
    cdp->client_limit = clients;
    cdp->message_limit = message_bytes;
}

struct cdp *cdp_new(uv_loop_t *loop, const struct cdp_ops *ops, void *owner)
{
    static const struct cdp_pipe_ops PIPE_OPS = {
        .root = {on_event, cdp_tabs_on_attached, cdp_tabs_on_detached},
        .on_open = on_open,
        .on_close = on_close,
        .on_drain = on_drain,
    };
    struct cdp *cdp = NEW(struct cdp);
    *cdp = (struct cdp){.loop = loop, .ops = ops, .owner = owner, .requests = requests_new()};
    cdp->refs = refs_new();
    cdp_set_limits(cdp, LIMIT_CDP_CLIENTS, LIMIT_CDP_MESSAGE);
    TAILQ_INIT(&cdp->clients);
    TAILQ_INIT(&cdp->calls);
    TAILQ_INIT(&cdp->tabs);
    cdp->pipe = cdp_pipe_new(loop, &PIPE_OPS, cdp);
    return cdp;
}

void cdp_connect(struct cdp *cdp, struct link *guest)
{
    cdp->guest = guest;
    cdp_pipe_connect(cdp->pipe, guest);
}

void cdp_disconnect(struct cdp *cdp, const struct error *why)
{
    cdp->guest = NULL;
    cdp->ready = cdp->restarted = false;
    cdp_detach_all(cdp, why);
    cdp_calls_fail(cdp, why);
    cdp_pipe_disconnect(cdp->pipe, why);
}

void cdp_free(struct cdp *cdp)
{
    if (!cdp)
        return;
    cdp_clients_free(cdp);
    cdp_tabs_free(cdp);
    struct cdp_call *call;
    TAILQ_FOREACH_SAFE(call, &cdp->calls, in_cdp)
        cdp_cancel(call);
    cdp_pipe_free(cdp->pipe);
    requests_free(cdp->requests);
    refs_free(cdp->refs);
    free(cdp);
}
