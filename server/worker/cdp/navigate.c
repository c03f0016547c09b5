/* cdp_navigate(): opens a URL or moves in the history, and waits for the page to load. */
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/cdp/rules.h"
#include "server/worker/cdp/tab.h"

#include <stdio.h>
#include <strings.h>

#define PROXY_FAILURE_TITLE "This site cannot be reached"
/* The transition type that marks an HTTP retry in the history. Nothing else here produces it. */
#define SECOND_ATTEMPT "keyword_generated"

struct navigation {
    char *url;  /* NULL for a move in the history */
    int offset; /* in the history; 0 reloads */
    int64_t timeout_ms;
    unsigned commits, stops, dialogs; /* the tab's counts at the start */
    bool begun;
    bool guessed_https;  /* `url` came without a scheme, and HTTP has yet to be tried */
    const char *instead; /* the result's field for what came in place of a page, or NULL */
    char cause[64];      /* of the failure to load the page */
};

static const struct {
    const char *prefix, *advice;
} HINTS[] = {
    {"net::ERR_TUNNEL_", "the policy refused its host, or the host cannot be reached"},
    {"net::ERR_CERT_", "its certificate is not trusted"},
    {"net::ERR_SSL_", "TLS failed; write http:// if the site has none"},
    {"net::ERR_ABORTED", "the tab was sent elsewhere"},
    {"net::ERR_CONNECTION_REFUSED", "nothing listens on its port"},
    {"net::ERR_UNSAFE_PORT", "Chromium never connects to that port"},
    {"net::ERR_TOO_MANY_REDIRECTS", "it redirects in a loop"},
    {"net::ERR_FILE_NOT_FOUND", "there is no such file"},
    {"net::ERR_ACCESS_DENIED", "the browser, which is another user, may not read it"},
    {"net::ERR_BLOCKED_BY_", "Chromium blocks it"},
    {"net::ERR_", "the network failed"},
};

static const struct cdp_tab *tab_of(const struct cdp_call *call)
{
    return cdp_tab_find(call->cdp, call->frame.id);
}

static const struct cdp_tab *tab_or_fail(struct cdp_call *call)
{
    const struct cdp_tab *tab = tab_of(call);
    if (!tab)
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the tab was closed while it loaded"));
    return tab;
}

static void finish(struct cdp_call *call)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_or_fail(call);
    if (!tab)
        return;
    json_t *result = cdp_tab_describe(tab);
    json_object_set_new(result, "loaded", json_boolean(!tab->loading && !navigation->instead));
    if (navigation->instead)
        json_object_set_new(result, navigation->instead, json_true());
    else if (tab->status >= 400)
        json_object_set_new(result, "status", json_integer(tab->status));
    cdp_call_finish(call, result);
}

static void try_http(struct cdp_call *call);

static void on_refusal_read(struct cdp_call *call, json_t *result)
{
    if (cdp_rules_nothing_listens(json_get_string(result, "value", "")))
        try_http(call);
    else
        finish(call);
}

/* There is no HTTP retry after a redirect to another site: the redirect shows that HTTPS works. */
static bool may_try_http(const struct cdp_call *call)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_of(call);
    if (!tab || !navigation->url || !navigation->guessed_https || !navigation->begun ||
        navigation->instead)
        return false;
    size_t length = strlen("https://") + strcspn(navigation->url + strlen("https://"), "/?#\\");
    return !strncasecmp(navigation->url, tab->url, length) && tab->url[length] == '/';
}

static void on_titles(struct cdp_call *call, json_t *result)
{
    cdp_tabs_update(call->cdp, result);
    if (may_try_http(call) && text_equal(tab_of(call)->title, PROXY_FAILURE_TITLE))
        cdp_call_evaluate(call, "document.querySelector('p')?.textContent", true, on_refusal_read);
    else
        finish(call);
}

static void fetch_title(struct cdp_call *call)
{
    cdp_call_ask(call, "", "Target.getTargets", cdp_tabs_query(), on_titles);
}

static void fail_to_load(struct cdp_call *call)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_of(call);
    const char *url = navigation->url ? navigation->url : tab ? tab->url : "the page";
    const char *cause = navigation->cause;
    size_t i = 0;
    while (i + 1 < ARRAY_SIZE(HINTS) && !text_after(cause, HINTS[i].prefix))
        i++;
    cdp_call_fail(call, ERROR(ERROR_GUEST_FAILED, "could not load %.200s: %s (%.60s)", url,
                              HINTS[i].advice, cause));
}

/* Some of Chromium's failures, such as a 204, an HTTP error or a sign-in prompt, are results
 * here. */
static void handle_failure(struct cdp_call *call)
{
    struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_or_fail(call);
    if (!tab)
        return;
    const char *cause = navigation->cause;
    bool aborted = text_equal(cause, "net::ERR_ABORTED");
    /* Chromium drops a navigation that repeats the one that is under way. */
    bool repeated =
        aborted && navigation->url && !tab->unreachable && text_after(tab->url, navigation->url);
    if (text_equal(cause, "net::ERR_INVALID_AUTH_CREDENTIALS"))
        navigation->instead = "sign_in";
    else if (aborted && tab->commits == navigation->commits)
        navigation->instead = "no_content";

    if (navigation->instead || repeated || text_equal(cause, "net::ERR_HTTP_RESPONSE_CODE_FAILURE"))
        fetch_title(call);
    else if (text_equal(cause, "net::ERR_SSL_PROTOCOL_ERROR") && may_try_http(call))
        try_http(call);
    else
        fail_to_load(call);
}

static void on_error_page_read(struct cdp_call *call, json_t *result)
{
    struct navigation *navigation = call->state;
    snprintf(navigation->cause, sizeof(navigation->cause), "net::%s",
             json_get_string(result, "value", "ERR_FAILED"));
    text_make_printable(navigation->cause);
    handle_failure(call);
}

/* Only the error page says why a history move failed. It is empty during a sign-in prompt. */
static void read_error_page(struct cdp_call *call)
{
    cdp_call_evaluate(call,
                      "document.body?.childElementCount ? document.querySelector('.error-code')"
                      "?.textContent.replace(/^HTTP.*/, 'ERR_HTTP_RESPONSE_CODE_FAILURE')"
                      ".match(/ERR_\\w+/)?.[0] : 'ERR_INVALID_AUTH_CREDENTIALS'",
                      true, on_error_page_read);
}

static void fail_to_leave(struct cdp_call *call)
{
    cdp_call_fail(call,
                  ERROR(ERROR_WRONG_STATE,
                        "the page asks whether to leave it; answer the dialog on the screen"));
}

static void await_load(struct cdp_call *call, json_t *unused)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_or_fail(call);
    if (!tab)
        return;
    bool arrived = tab->commits != navigation->commits;
    bool asking = tab->dialog && tab->dialogs != navigation->dialogs;
    /* A step in the history may move nothing but a frame within the page. */
    bool over = !tab->loading && (arrived || (!navigation->url && tab->stops != navigation->stops));

    if (asking && !arrived)
        fail_to_leave(call);
    else if (navigation->cause[0] && !tab->loading)
        handle_failure(call);
    else if (over && tab->unreachable && !navigation->url && navigation->begun)
        read_error_page(call);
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
    if (json_get_boolean(result, "isDownload", false))
        navigation->instead = "download";

    if (err && strstr(err->message, "invalid URL"))
        cdp_call_fail(call, ERROR(ERROR_BAD_REQUEST, "\"url\" is not a valid URL"));
    else if (err)
        cdp_call_fail(call, err);
    else if (navigation->instead)
        finish(call);
    else /* A failure shows an error page, which is awaited like any page. */
        cdp_calls_wake(call->cdp);
}

/* Watches the tab without waiting for the reply, which a beforeunload dialog would hold back. */
static void go(struct cdp_call *call, const char *method, json_t *params)
{
    struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (tab)
        tab->status = 0;
    cdp_pipe_ask(call->cdp->pipe, call->frame.session, method, params, on_begun, call);
    cdp_call_wait(call, await_load);
}

static void note_counts(struct navigation *navigation, const struct cdp_tab *tab)
{
    navigation->commits = tab->commits;
    navigation->stops = tab->stops;
    navigation->dialogs = tab->dialogs;
}

static void try_http(struct cdp_call *call)
{
    struct navigation *navigation = call->state;
    if (!tab_or_fail(call))
        return;
    AUTO_FREE char *first = navigation->url;
    *navigation = (struct navigation){.url = xasprintf("http%s", first + strlen("https")),
                                      .timeout_ms = navigation->timeout_ms};
    note_counts(navigation, tab_of(call));
    go(call, "Page.navigate",
       json_pack("{ss ss}", "url", navigation->url, "transitionType", SECOND_ATTEMPT));
}

static void on_history(struct cdp_call *call, json_t *result)
{
    const struct navigation *navigation = call->state;
    size_t index = (size_t)json_get_integer(result, "currentIndex", 0) + (size_t)navigation->offset;
    const json_t *entries = json_object_get(result, "entries");
    /* Skip the error page that a failed HTTPS attempt left before its HTTP retry. */
    if (text_equal(json_get_string(json_array_get(entries, index + 1), "transitionType", NULL),
                   SECOND_ATTEMPT))
        index += (size_t)navigation->offset;
    const json_t *entry = json_array_get(entries, index);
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
    if (tab->dialog && text_equal(tab->dialog_kind, "beforeunload")) {
        fail_to_leave(call);
        return;
    }
    note_counts(navigation, tab);

    /* Like typing an address, this brings the window forward and gives the page the keyboard. */
    cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Page.bringToFront", NULL);
    if (navigation->url)
        go(call, "Page.navigate", json_pack("{ss}", "url", navigation->url));
    else if (navigation->offset == 0)
        go(call, "Page.reload", NULL);
    else
        cdp_call_ask(call, call->frame.session, "Page.getNavigationHistory", NULL, on_history);
}

static void on_timeout(struct cdp_call *call)
{
    const struct navigation *navigation = call->state;
    const struct cdp_tab *tab = tab_of(call);
    if (navigation->cause[0] && !text_equal(navigation->cause, "net::ERR_ABORTED"))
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
        navigation->url = cdp_rules_complete_url(url, &navigation->guessed_https, err);
        return navigation->url != NULL;
    }
    for (navigation->offset = -1; navigation->offset <= 1; navigation->offset++)
        if (text_equal(history, MOVES[navigation->offset + 1]))
            return true;
    return error_set(err, ERROR_BAD_REQUEST, "\"history\" must be back, forward or reload");
}

bool cdp_navigating(const struct cdp *cdp)
{
    const struct cdp_call *call;
    TAILQ_FOREACH(call, &cdp->calls, in_cdp)
        if (call->kind->begin == on_showing)
            return true;
    return false;
}

struct cdp_call *cdp_navigate(struct cdp *cdp, const json_t *params, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = on_showing,
                                              .in_showing_tab = true,
                                              .on_timeout = on_timeout,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct navigation)};
    struct navigation navigation = {0};
    struct error err;
    if (!read_params(&navigation, params, &err))
        return cdp_call_refused(cdp, &err, done, owner);
    struct cdp_call *call = cdp_call_new(cdp, &KIND, (uint64_t)navigation.timeout_ms, done, owner);
    *(struct navigation *)call->state = navigation;
    return call;
}
