/* cdp_navigate() */
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/cdp/rules.h"
#include "server/cdp/tab.h"

struct navigation {
    char *url;  /* or else */
    int offset; /* in the history; 0 reloads */
    int64_t timeout_ms;
    unsigned commits, stops, dialogs; /* the tab's counts at the start */
    bool begun, download;
    char cause[64]; /* of the failure to load `url` */
};

static const struct {
    const char *prefix, *advice;
} HINTS[] = {
    {"net::ERR_TUNNEL_", "the policy refused its host, or the host cannot be reached"},
    {"net::ERR_CERT_", "its certificate is not trusted"},
    {"net::ERR_SSL_", "TLS failed; write http:// if the site has none"},
    {"net::ERR_HTTP_RESPONSE_CODE_", "the site answered with an error status and no page"},
    {"net::ERR_ABORTED", "it had no content, or the tab was stopped or sent elsewhere"},
    {"net::ERR_", "the network failed"},
};

static const struct cdp_tab *tab_of(const struct cdp_call *call)
{
    return cdp_tab_find(call->cdp, call->frame.id);
}

static void fail_closed_tab(struct cdp_call *call)
{
    cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the tab was closed while it loaded"));
}

static void finish(struct cdp_call *call)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_of(call);
    if (!tab) {
        fail_closed_tab(call);
        return;
    }
    json_t *result = cdp_tab_describe(tab);
    json_object_set_new(result, "loaded", json_boolean(!tab->loading && !navigation->download));
    if (navigation->download)
        json_object_set_new(result, "download", json_true());
    cdp_call_finish(call, result);
}

static void on_titles(struct cdp_call *call, json_t *result)
{
    cdp_tabs_update(call->cdp, result);
    finish(call);
}

static void fetch_title(struct cdp_call *call)
{
    cdp_call_ask(call, "", "Target.getTargets", cdp_tabs_query(), on_titles);
}

static void fail_to_load(struct cdp_call *call)
{
    const struct navigation *navigation = call->state;
    const char *cause = navigation->cause;
    size_t i = 0;
    while (i + 1 < ARRAY_SIZE(HINTS) && !text_after(cause, HINTS[i].prefix))
        i++;
    cdp_call_fail(call, ERROR(ERROR_GUEST_FAILED, "could not load %.200s: %s (%.60s)",
                              navigation->url, HINTS[i].advice, cause));
}

static void await_load(struct cdp_call *call, json_t *unused)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_of(call);
    if (!tab) {
        fail_closed_tab(call);
        return;
    }
    bool arrived = tab->commits != navigation->commits;
    bool asking = tab->dialog && tab->dialogs != navigation->dialogs;
    /* A step in the history may move nothing but a frame within the page. */
    bool over = !tab->loading && (arrived || (!navigation->url && tab->stops != navigation->stops));

    if (asking && !arrived)
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page asks whether to leave it; answer "
                                                     "the dialog on the screen"));
    else if (navigation->cause[0] && !tab->loading)
        fail_to_load(call);
    else if (over && tab->unreachable && !navigation->url)
        cdp_call_fail(call, ERROR(ERROR_GUEST_FAILED, "could not load %.200s", tab->url));
    else if (asking || (over && navigation->begun))
        fetch_title(call);
    else
        cdp_call_wait(call, await_load);
}

static void on_begun(void *owner, json_t *result, const struct error *err)
{
    struct cdp_call *call = owner;
    struct navigation *navigation = call->state;
    if (navigation->url)
        text_copy(navigation->cause, sizeof(navigation->cause),
                  json_get_string(result, "errorText", ""));
    navigation->begun = true;
    navigation->download = json_get_boolean(result, "isDownload", false);

    if (err && strstr(err->message, "invalid URL"))
        cdp_call_fail(call, ERROR(ERROR_BAD_REQUEST, "\"url\" is not a valid URL"));
    else if (err)
        cdp_call_fail(call, err);
    else if (navigation->download)
        finish(call);
    else if (text_equal(navigation->cause, "net::ERR_ABORTED"))
        fail_to_load(call);
    else /* Any other failure shows an error page, which is awaited like any page. */
        cdp_calls_wake(call->cdp);
}

/* The reply is awaited on the side, because a dialog that asks whether to leave holds it back. */
static void go(struct cdp_call *call, const char *method, json_t *params)
{
    cdp_pipe_ask(call->cdp->pipe, call->frame.session, method, params, on_begun, call);
    cdp_call_wait(call, await_load);
}

static void on_history(struct cdp_call *call, json_t *result)
{
    const struct navigation *navigation = call->state;
    size_t index = (size_t)json_get_integer(result, "currentIndex", 0) + (size_t)navigation->offset;
    const json_t *entry = json_array_get(json_object_get(result, "entries"), index);
    if (entry)
        go(call, "Page.navigateToHistoryEntry",
           json_pack("{sI}", "entryId", (json_int_t)json_get_integer(entry, "id", 0)));
    else
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the tab has no page to go %s to",
                                  navigation->offset < 0 ? "back" : "forward"));
}

static void on_showing(struct cdp_call *call, json_t *unused)
{
    struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_of(call);
    navigation->commits = tab->commits;
    navigation->stops = tab->stops;
    navigation->dialogs = tab->dialogs;

    /* Like typing an address, this brings the window forward and gives the page the keyboard. */
    cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Page.bringToFront", NULL);
    if (navigation->url)
        go(call, "Page.navigate", json_pack("{ss}", "url", navigation->url));
    else if (navigation->offset == 0)
        go(call, "Page.reload", NULL);
    else
        cdp_call_ask(call, call->frame.session, "Page.getNavigationHistory", NULL, on_history);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    cdp_call_find_showing(call, on_showing);
}

static void on_timeout(struct cdp_call *call)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_of(call);
    if (navigation->cause[0])
        fail_to_load(call);
    else if (tab && tab->commits != navigation->commits)
        finish(call);
    else
        cdp_call_fail(call, ERROR(ERROR_TIMEOUT,
                                  "no page came within %lld ms; the tab is still trying, and may "
                                  "be waiting for an approval",
                                  (long long)navigation->timeout_ms));
}

static void clean_up(struct cdp_call *call)
{
    free(((struct navigation *)call->state)->url);
}

static bool read_params(struct navigation *navigation, const json_t *params, struct error *err)
{
    static const char *const MOVES[] = {"back", "reload", "forward"};
    const char *url = json_get_string(params, "url", NULL);
    const char *history = json_get_string(params, "history", NULL);

    navigation->timeout_ms = json_get_integer(params, "timeout_ms", CDP_CALL_TIMEOUT_MS);
    if (navigation->timeout_ms < 1 || navigation->timeout_ms > LIMIT_WAIT_MS)
        return error_set(err, ERROR_BAD_REQUEST, "\"timeout_ms\" must be from 1 to %d",
                         LIMIT_WAIT_MS);
    if (!url == !history)
        return error_set(err, ERROR_BAD_REQUEST, "give either \"url\" or \"history\"");
    if (url) {
        navigation->url = cdp_rules_complete_url(url, err);
        return navigation->url != NULL;
    }
    for (navigation->offset = -1; navigation->offset <= 1; navigation->offset++)
        if (text_equal(history, MOVES[navigation->offset + 1]))
            return true;
    return error_set(err, ERROR_BAD_REQUEST, "\"history\" must be back, forward or reload");
}

struct cdp_call *cdp_navigate(struct cdp *cdp, const json_t *params, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {begin, on_timeout, clean_up,
                                              sizeof(struct navigation)};
    struct navigation navigation = {0};
    struct error err;
    if (!read_params(&navigation, params, &err))
        return cdp_call_refused(cdp, &err, done, owner);
    struct cdp_call *call = cdp_call_new(cdp, &KIND, (uint64_t)navigation.timeout_ms, done, owner);
    *(struct navigation *)call->state = navigation;
    return call;
}
