/* A tab's log of requests. An entry is made as its request is sent, and filled in as the answer
 * comes. Headers and bodies are not kept. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/console.h"

#include <math.h>

#define REFUSED "X-Deskbox-Error"
#define REFUSED_IN_HTTP2 "x-deskbox-error"
#define REASON_IN_HTTP2 "x-deskbox-reason"
#define WORD_MAX 100
#define REASON_MAX 300
#define DURATION_MAX_MS 1e12

static json_t *word(const json_t *object, const char *key)
{
    return json_get_string(object, key, "")[0] ? cdp_clipped(object, key, WORD_MAX) : NULL;
}

static json_t *duration_of(const struct cdp_log_entry *entry, const json_t *params)
{
    double ms = 1000 * (json_number_value(json_object_get(params, "timestamp")) - entry->started_s);
    return entry->started_s > 0 && ms >= 0 && ms < DURATION_MAX_MS ? json_integer(llround(ms))
                                                                   : NULL;
}

/* `request` has `url`, and may have `method`. */
static void add(struct cdp_tab *tab, const json_t *params, const json_t *request, const char *type)
{
    const char *url = json_get_string(request, "url", "");
    if (cdp_tab_is_private(tab) || !(text_after(url, "http") || text_after(url, "ws")))
        return;
    char lower[CDP_ID_SIZE];
    if (!cdp_id_copy(lower, type))
        cdp_id_copy(lower, "other");
    text_make_lower(lower);
    json_t *item = json_pack(
        "{so so ss sb}", "method", word(request, "method") ?: json_string("GET"), "url",
        cdp_excerpt(tab->cdp, request, "url", CDP_LOG_TEXT_MAX), "type", lower, "pending", true);
    cdp_log_add(&tab->network, json_get_string(params, "requestId", NULL), item)->started_s =
        json_number_value(json_object_get(params, "timestamp"));
}

/* The proxy gives its reason in the status line, or in a header where HTTP/2 has no such line. It
 * takes the header that marks a refusal out of sites' answers. */
static json_t *refusal_of(const json_t *response, const char *status_line)
{
    const json_t *headers = json_object_get(response, "headers");
    if (json_object_get(headers, REFUSED_IN_HTTP2))
        status_line = json_get_string(headers, REASON_IN_HTTP2, "");
    else if (!json_object_get(headers, REFUSED))
        return NULL;
    const char *reason = strstr(status_line, ": ");
    if (!reason)
        return NULL;
    reason += strlen(": ");
    return json_stringn(reason, text_fitting(reason, MIN(strcspn(reason, "\r\n"), REASON_MAX)));
}

static void note_response(struct cdp_tab *tab, struct cdp_log_entry *entry, const json_t *params,
                          const json_t *response)
{
    cdp_log_update(
        &tab->network, entry,
        json_pack("{sI so* so* so? sn}", "status",
                  (json_int_t)json_get_integer(response, "status", 0), "mime_type",
                  word(response, "mimeType"), "duration_ms", duration_of(entry, params), "error",
                  refusal_of(response, json_get_string(response, "statusText", "")), "pending"));
}

/* A page is not shown an answer that fails its CORS check, as the proxy's refusals do. */
static void note_raw_response(struct cdp_tab *tab, struct cdp_log_entry *entry,
                              const json_t *params)
{
    json_t *refusal = refusal_of(params, json_get_string(params, "headersText", ""));
    if (refusal)
        cdp_log_update(&tab->network, entry,
                       json_pack("{sI so sn}", "status",
                                 (json_int_t)json_get_integer(params, "statusCode", 0), "error",
                                 refusal, "pending"));
}

static json_t *failure_of(struct cdp_tab *tab, const json_t *params)
{
    json_auto_t *cors = word(json_object_get(params, "corsErrorStatus"), "corsError");
    json_auto_t *blocked = word(params, "blockedReason");
    if (cors)
        return json_sprintf("blocked by CORS (%s)", json_string_value(cors));
    if (blocked)
        return json_sprintf("blocked by the browser (%s)", json_string_value(blocked));
    const char *key = json_object_get(params, "errorMessage") ? "errorMessage" : "errorText";
    if (text_equal(json_get_string(params, key, NULL), "net::ERR_TUNNEL_CONNECTION_FAILED"))
        return json_string("the policy refused its host, or the host cannot be reached");
    return cdp_excerpt(tab->cdp, params, key, REASON_MAX);
}

static void note_failure(struct cdp_tab *tab, struct cdp_log_entry *entry, const json_t *params)
{
    bool answered = json_object_get(entry->item, "status");
    /* Chromium also calls it aborted when an answer has no body, is a download or goes unread. */
    if (answered && (json_object_get(entry->item, "error") ||
                     text_equal(json_get_string(params, "errorText", NULL), "net::ERR_ABORTED")))
        return;
    cdp_log_update(&tab->network, entry,
                   json_pack("{so so* sn}", "error", failure_of(tab, params), "duration_ms",
                             duration_of(entry, params), "pending"));
}

static void note_end(struct cdp_tab *tab, struct cdp_log_entry *entry, const json_t *params)
{
    cdp_log_update(&tab->network, entry,
                   json_pack("{sI so* sn}", "bytes",
                             (json_int_t)json_get_integer(params, "encodedDataLength", 0),
                             "duration_ms", duration_of(entry, params), "pending"));
}

static void note_answer(struct cdp_tab *tab, struct cdp_log_entry *entry, const json_t *params)
{
    const json_t *response = json_object_get(params, "response");
    note_response(tab, entry, params, response);
    if (text_equal(json_get_string(params, "type", NULL), "Document") &&
        text_equal(json_get_string(params, "frameId", NULL), tab->page.id))
        tab->status = (int)json_get_integer(response, "status", 0);
}

static void note_socket(struct cdp_tab *tab, struct cdp_log_entry *entry, const json_t *params)
{
    add(tab, params, params, "websocket");
}

static void note_request(struct cdp_tab *tab, struct cdp_log_entry *entry, const json_t *params)
{
    const json_t *redirect = json_object_get(params, "redirectResponse");
    if (entry && redirect)
        note_response(tab, entry, params, redirect);
    /* The redirect of a request that is not in the log may continue one that was made in private.
     */
    if (!entry == !redirect)
        add(tab, params, json_object_get(params, "request"), json_get_string(params, "type", NULL));
}

static const struct handler {
    const char *method;
    void (*note)(struct cdp_tab *tab, struct cdp_log_entry *entry, const json_t *params);
    bool needs_entry;
} HANDLERS[] = {
    {"Network.requestWillBeSent", note_request, false},
    {"Network.responseReceived", note_answer, true},
    {"Network.responseReceivedExtraInfo", note_raw_response, true},
    {"Network.loadingFinished", note_end, true},
    {"Network.loadingFailed", note_failure, true},
    {"Network.webSocketCreated", note_socket, false},
    {"Network.webSocketHandshakeResponseReceived", note_answer, true},
    {"Network.webSocketFrameError", note_failure, true},
};

static const struct handler *handler_find(const char *method)
{
    for (size_t i = 0; i < ARRAY_SIZE(HANDLERS); i++)
        if (text_equal(HANDLERS[i].method, method))
            return &HANDLERS[i];
    return NULL;
}

static bool mentions(const struct cdp_message *event, const char *text)
{
    return memmem(event->body.text, event->body.length, text, strlen(text));
}

bool cdp_network_log_wants(const struct cdp_message *event)
{
    const struct handler *handler = handler_find(event->method);
    return handler && (handler->note != note_raw_response || mentions(event, REFUSED) ||
                       mentions(event, REFUSED_IN_HTTP2));
}

void cdp_network_log_event(struct cdp_tab *tab, const char *method, const json_t *params)
{
    const struct handler *handler = handler_find(method);
    struct cdp_log_entry *entry =
        cdp_log_find(&tab->network, json_get_string(params, "requestId", NULL));
    if (entry || !handler->needs_entry)
        handler->note(tab, entry, params);
}

/* Chromium does not always report the end of what a page leaves behind. */
void cdp_network_log_leave(struct cdp_tab *tab)
{
    struct cdp_log_entry *entry;
    TAILQ_FOREACH(entry, &tab->network.entries, in_log)
        if (json_object_get(entry->item, "pending"))
            cdp_log_update(
                &tab->network, entry,
                json_pack("{ss sn}", "error", "the page was left before it ended", "pending"));
}

static bool is_wanted(const json_t *item, const json_t *query)
{
    return !json_get_boolean(query, "failed", false) || json_object_get(item, "error") ||
           json_get_integer(item, "status", 0) >= 400;
}

static void read_network(struct cdp_call *call, struct cdp_tab *tab, const json_t *query)
{
    cdp_call_finish(call, cdp_log_read(&tab->network, query, is_wanted));
}

struct cdp_call *cdp_network(struct cdp *cdp, json_t *query, cdp_done_fn *done, void *owner)
{
    return cdp_tab_call(cdp, query, read_network, done, owner);
}
