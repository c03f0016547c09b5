#include "server/worker/cdp/requests.h"

#include "common/json.h"
#include "common/list.h"
#include "common/text.h"
#include "server/worker/cdp/message.h"
#include "server/worker/cdp/polls.h"

#include <strings.h>

#define URL_MAX 200
/* What begins this soon after input is its direct result, even if the page also polls for it. */
#define DIRECT_MS 150
/* How long to wait for an end that Chromium may never report. */
#define UNREPORTED_MS 1000
/* Many messages on a WebSocket get no reply. */
#define REPLY_MS 2000

enum kind {
    KIND_REQUEST,
    KIND_NAVIGATION, /* a tab's next page, until its first byte */
    KIND_LOAD,
    KIND_SOCKET, /* waited for during its handshake, and from a message until the reply */
};

enum state {
    STATE_BACKGROUND, /* not caused by an action */
    STATE_AWAITED,
    STATE_OVERDUE,   /* given up on, but a longer wait may follow */
    STATE_ABANDONED, /* another action has come since */
};

struct request {
    TAILQ_ENTRY(request) in_requests;
    char id[CDP_ID_SIZE], session[CDP_ID_SIZE], frame[CDP_ID_SIZE], loader[CDP_ID_SIZE];
    char url[URL_MAX + 1];
    struct endpoint endpoint;
    enum kind kind;
    enum state state;
    bool repeated;
    enum requests_change ending;    /* what its end means, if it is waited for */
    int64_t started_ms, expires_ms; /* the second is 0 unless its end may go unreported */

    /* Chromium reports no end of a `no-store` fetch whose body the page leaves unread. It does
     * report that body, in one piece, once it has all come. */
    bool may_go_unread;
    int64_t length, pieces;
    bool unanswered; /* a socket's last message */
};

struct requests {
    TAILQ_HEAD(, request) all;
    size_t count;
    bool watching;
    int64_t direct_until_ms;
    struct polls polls;
};

struct requests *requests_new(void)
{
    struct requests *requests = NEW(struct requests);
    TAILQ_INIT(&requests->all);
    return requests;
}

static bool is_awaited(const struct request *request)
{
    return request->state == STATE_AWAITED || request->state == STATE_OVERDUE;
}

static enum requests_change request_remove(struct requests *requests, struct request *request)
{
    enum requests_change change = !is_awaited(request) ? REQUESTS_SAME
                                  : request->repeated  ? REQUESTS_POLLED
                                                       : request->ending;
    TAILQ_REMOVE(&requests->all, request, in_requests);
    requests->count--;
    free(request);
    return change;
}

void requests_free(struct requests *requests)
{
    struct request *request;
    TAILQ_FOREACH_SAFE(request, &requests->all, in_requests)
        free(request);
    free(requests);
}

void requests_watch(struct requests *requests, bool new_action, int64_t now_ms)
{
    requests->watching = true;
    if (new_action)
        requests->direct_until_ms = now_ms + DIRECT_MS;
    struct request *request;
    TAILQ_FOREACH(request, &requests->all, in_requests) {
        /* Wait for a page load whoever began it, since it is about to change the screen. */
        bool page = request->kind == KIND_NAVIGATION || request->kind == KIND_LOAD;
        if (request->state == STATE_OVERDUE && new_action)
            request->state = STATE_ABANDONED;
        else if (request->state == STATE_BACKGROUND && page)
            request->state = STATE_AWAITED;
    }
}

void requests_unwatch(struct requests *requests, bool given_up)
{
    requests->watching = false;
    if (!given_up)
        return;
    polls_mark_unprompted(&requests->polls);
    struct request *request;
    TAILQ_FOREACH(request, &requests->all, in_requests)
        if (request->state == STATE_AWAITED)
            request->state = STATE_OVERDUE;
}

/* A load is stored under its top frame's id, which no request has. */
static struct request *request_find(const struct requests *requests, const char *id)
{
    struct request *request;
    TAILQ_FOREACH(request, &requests->all, in_requests)
        if (text_equal(request->id, id))
            break;
    return request;
}

static struct request *request_add(struct requests *requests, struct requests_source source,
                                   const char *id, enum kind kind)
{
    AUTO_FREE struct request *request = NEW(struct request);
    if (requests->count == REQUESTS_MAX || !cdp_id_copy(request->id, id))
        return NULL;
    cdp_id_copy(request->session, source.session);
    request->kind = kind;
    request->ending = kind == KIND_LOAD ? REQUESTS_LOADED : REQUESTS_ENDED;
    request->state = requests->watching ? STATE_AWAITED : STATE_BACKGROUND;
    request->started_ms = source.now_ms;
    TAILQ_INSERT_TAIL(&requests->all, request, in_requests);
    requests->count++;
    return STEAL(request);
}

/* Drops the query and the fragment, which may hold text that was typed. */
static void request_set_url(struct request *request, const char *url)
{
    size_t length = text_fitting(url, MIN(strcspn(url, "?#"), URL_MAX));
    memcpy(request->url, url, length);
    request->url[length] = '\0';
}

/* Moves a request to the background if it is a poll that the page would have made anyway. */
static void request_classify(struct requests *requests, struct request *request, int64_t now_ms)
{
    enum poll_verdict verdict =
        polls_note_start(&requests->polls, request->endpoint, requests->watching, now_ms);
    request->repeated = verdict != POLL_NONE;
    if (verdict == POLL_LONG || (verdict == POLL_FREQUENT && now_ms > requests->direct_until_ms))
        request->state = STATE_BACKGROUND;
}

static enum requests_change request_end(struct requests *requests, struct request *request,
                                        int64_t now_ms, bool answered)
{
    /* A slow reply to an action must not count as a long poll, or the next would not be awaited. */
    bool own = request->state == STATE_BACKGROUND || (request->state != STATE_AWAITED && !answered);
    if (request->kind == KIND_REQUEST && request->state != STATE_AWAITED)
        polls_note_end(&requests->polls, request->endpoint, own ? now_ms - request->started_ms : 0,
                       now_ms);
    return request_remove(requests, request);
}

/* Events about one request */

struct event {
    struct requests *requests;
    struct requests_source source;
    const json_t *params;
    const char *id;
    struct request *request; /* the one with that id, if it is known */
};

/* Whether it sends something to the page's own origin, and so is unlikely to be analytics. */
static bool is_submission(const json_t *params)
{
    const json_t *sent = json_object_get(params, "request");
    const char *url = json_get_string(sent, "url", "");
    const char *host = strstr(url, "://"), *path = host ? strchr(host + strlen("://"), '/') : NULL;
    return path && !text_equal(json_get_string(sent, "method", "GET"), "GET") &&
           strncmp(url, json_get_string(params, "documentURL", ""), (size_t)(path - url) + 1) == 0;
}

static enum requests_change on_sent(const struct event *event)
{
    /* Requests of these types draw nothing, or never end. */
    static const char *const IGNORED[] = {"Ping",     "EventSource",        "Media",
                                          "Prefetch", "CSPViolationReport", "Preflight"};
    const json_t *sent = json_object_get(event->params, "request");
    const char *type = json_get_string(event->params, "type", "");
    const char *url = json_get_string(sent, "url", "");
    const char *frame = json_get_string(event->params, "frameId", "");
    if (event->request) { /* a redirect */
        request_set_url(event->request, url);
        return REQUESTS_SAME;
    }
    for (size_t i = 0; i < ARRAY_SIZE(IGNORED); i++)
        if (text_equal(type, IGNORED[i]))
            return REQUESTS_SAME;

    bool navigation = text_equal(type, "Document") && text_equal(frame, event->source.top_frame);
    struct request *request = text_after(url, "http")
                                  ? request_add(event->requests, event->source, event->id,
                                                navigation ? KIND_NAVIGATION : KIND_REQUEST)
                                  : NULL;
    if (!request)
        return REQUESTS_SAME;
    request_set_url(request, url);
    /* The tab's icon, which is the last part of its load, has no type of its own. */
    if (text_equal(type, "Other"))
        request->ending = REQUESTS_LOADED;
    else if (!navigation && is_submission(event->params))
        request->ending = REQUESTS_SUBMITTED;
    cdp_id_copy(request->frame, frame);
    cdp_id_copy(request->loader, json_get_string(event->params, "loaderId", NULL));
    request->endpoint = endpoint_of(url, json_get_string(sent, "postData", ""));
    /* The end of a worker's script is reported in the worker's session, and we do not attach to
     * shared workers. */
    if (text_equal(type, "Script") && !request->loader[0] && !strchr(request->id, '.'))
        request->expires_ms = event->source.now_ms + UNREPORTED_MS;
    if (!navigation)
        request_classify(event->requests, request, event->source.now_ms);
    return REQUESTS_SAME;
}

static enum requests_change on_finished(const struct event *event)
{
    return request_end(event->requests, event->request, event->source.now_ms, true);
}

static const char *header_of(const json_t *response, const char *wanted)
{
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(response, "headers"), name, value)
        if (strcasecmp(name, wanted) == 0 && json_is_string(value))
            return json_string_value(value);
    return "";
}

static enum requests_change on_response(const struct event *event)
{
    struct request *request = event->request;
    const json_t *response = json_object_get(event->params, "response");
    /* The tab's load covers the rest of its page. */
    if (request->kind == KIND_NAVIGATION)
        return on_finished(event);

    uint64_t length;
    request->may_go_unread = text_equal(json_get_string(event->params, "type", NULL), "Fetch") &&
                             strcasestr(header_of(response, "Cache-Control"), "no-store");
    if (text_to_unsigned(header_of(response, "Content-Length"), INT64_MAX, &length))
        request->length = (int64_t)length;
    return REQUESTS_SAME;
}

static enum requests_change on_data(const struct event *event)
{
    struct request *request = event->request;
    if (!request->may_go_unread)
        return REQUESTS_SAME;
    bool first = request->pieces++ == 0;
    int64_t size = json_get_integer(event->params, "encodedDataLength", 0);
    if (size <= 0)
        size = json_get_integer(event->params, "dataLength", 0);
    if (first && request->length > 0 && size >= request->length)
        return on_finished(event);
    request->expires_ms = first && request->length == 0 ? event->source.now_ms + UNREPORTED_MS : 0;
    return REQUESTS_SAME;
}

static enum requests_change on_socket(const struct event *event)
{
    const char *url = json_get_string(event->params, "url", "");
    struct request *socket =
        event->request ? NULL : request_add(event->requests, event->source, event->id, KIND_SOCKET);
    if (socket) {
        request_set_url(socket, url);
        socket->endpoint = endpoint_of(url, "");
    }
    return REQUESTS_SAME;
}

static enum requests_change on_message_sent(const struct event *event)
{
    struct request *socket = event->request;
    if (is_awaited(socket) || socket->unanswered)
        return REQUESTS_SAME;
    socket->state = event->requests->watching ? STATE_AWAITED : STATE_BACKGROUND;
    socket->expires_ms = event->source.now_ms + REPLY_MS;
    request_classify(event->requests, socket, event->source.now_ms);
    return REQUESTS_SAME;
}

static enum requests_change on_message_received(const struct event *event)
{
    struct request *socket = event->request;
    bool awaited = is_awaited(socket);
    socket->state = STATE_BACKGROUND;
    socket->unanswered = false;
    return !awaited ? REQUESTS_SAME : socket->repeated ? REQUESTS_POLLED : REQUESTS_ENDED;
}

/* Events about a frame. Chromium does not always report the end of what a frame leaves behind. */

static enum requests_change drop_frame(const struct event *event, const char *frame,
                                       const char *new_loader)
{
    bool top = text_equal(frame, event->source.top_frame);
    enum requests_change change = REQUESTS_SAME;
    struct request *request;
    TAILQ_FOREACH_SAFE(request, &event->requests->all, in_requests) {
        bool within = top ? text_equal(request->session, event->source.session)
                          : frame[0] && text_equal(request->frame, frame);
        if (within && request->kind != KIND_LOAD && !text_equal(request->loader, new_loader) &&
            request_end(event->requests, request, event->source.now_ms, false) != REQUESTS_SAME)
            change = REQUESTS_ENDED;
    }
    return change;
}

static enum requests_change on_frame_navigated(const struct event *event)
{
    const json_t *frame = json_object_get(event->params, "frame");
    return drop_frame(event, json_get_string(frame, "id", ""),
                      json_get_string(frame, "loaderId", NULL));
}

static enum requests_change on_frame_detached(const struct event *event)
{
    /* A frame that moves to another process keeps its document's request. */
    if (text_equal(json_get_string(event->params, "reason", NULL), "swap"))
        return REQUESTS_SAME;
    return drop_frame(event, json_get_string(event->params, "frameId", ""), NULL);
}

static enum requests_change on_failed(const struct event *event)
{
    return request_end(event->requests, event->request, event->source.now_ms, false);
}

static const struct handler {
    const char *method;
    enum requests_change (*handle)(const struct event *event);
    bool needs_request;
} HANDLERS[] = {
    {"Network.requestWillBeSent", on_sent, false},
    {"Network.responseReceived", on_response, true},
    {"Network.dataReceived", on_data, true},
    {"Network.loadingFinished", on_finished, true},
    {"Network.loadingFailed", on_failed, true},
    {"Network.webSocketCreated", on_socket, false},
    {"Network.webSocketHandshakeResponseReceived", on_message_received, true},
    {"Network.webSocketFrameSent", on_message_sent, true},
    {"Network.webSocketFrameReceived", on_message_received, true},
    {"Network.webSocketClosed", on_finished, true},
    {"Page.frameNavigated", on_frame_navigated, false},
    {"Page.frameDetached", on_frame_detached, false},
};

static const struct handler *handler_find(const char *method)
{
    for (size_t i = 0; i < ARRAY_SIZE(HANDLERS); i++)
        if (text_equal(HANDLERS[i].method, method))
            return &HANDLERS[i];
    return NULL;
}

bool requests_wants(const char *method)
{
    return handler_find(method) != NULL;
}

enum requests_change requests_on_event(struct requests *requests, struct requests_source source,
                                       const char *method, const json_t *params)
{
    const struct handler *handler = handler_find(method);
    const char *id = json_get_string(params, "requestId", NULL);
    struct event event = {requests, source, params, id, request_find(requests, id)};
    return handler && (event.request || !handler->needs_request) ? handler->handle(&event)
                                                                 : REQUESTS_SAME;
}

enum requests_change requests_set_loading(struct requests *requests, struct requests_source source,
                                          bool loading)
{
    struct request *load = request_find(requests, source.top_frame);
    if (load && !loading)
        return request_remove(requests, load);
    if (!load && loading)
        request_add(requests, source, source.top_frame, KIND_LOAD);
    return REQUESTS_SAME;
}

enum requests_change requests_drop_session(struct requests *requests, const char *session)
{
    enum requests_change change = REQUESTS_SAME;
    struct request *request;
    TAILQ_FOREACH_SAFE(request, &requests->all, in_requests)
        if (text_equal(request->session, session) &&
            request_remove(requests, request) != REQUESTS_SAME)
            change = REQUESTS_ENDED;
    return change;
}

static void expire(struct requests *requests, int64_t now_ms)
{
    struct request *request;
    TAILQ_FOREACH_SAFE(request, &requests->all, in_requests) {
        if (!request->expires_ms || now_ms < request->expires_ms)
            continue;
        if (request->kind != KIND_SOCKET) {
            request_remove(requests, request);
        } else if (is_awaited(request)) {
            request->state = STATE_BACKGROUND;
            request->unanswered = true;
        }
    }
}

void requests_list(struct requests *requests, int64_t now_ms, json_t *list, size_t most)
{
    static const char *const TYPES[] = {[KIND_REQUEST] = "request",
                                        [KIND_NAVIGATION] = "navigation",
                                        [KIND_LOAD] = "load",
                                        [KIND_SOCKET] = "request"};
    expire(requests, now_ms);
    const struct request *request;
    TAILQ_FOREACH(request, &requests->all, in_requests)
        if (is_awaited(request) && json_array_size(list) < most)
            json_array_append_new(list, json_pack("{ss ss*}", "type", TYPES[request->kind], "url",
                                                  request->url[0] ? request->url : NULL));
}
