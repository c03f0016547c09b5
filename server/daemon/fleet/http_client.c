#include "server/daemon/fleet/http_client.h"

#include "common/list.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/daemon/curl/curl.h"
#include "server/daemon/fleet/bounds.h"

#include <netinet/tcp.h>

#define IDLE_CONNECTION_S 30L /* shorter than a server's idle timeout */
#define PROBE_S 5L
#define SILENCE_MS 15000

struct http_call {
    struct http_client *http;
    CURL *curl;
    struct curl_slist *headers;
    struct buffer received;
    const char *refusal; /* why it waits in `failed` */
    http_done *done;
    void *owner;
    TAILQ_ENTRY(http_call) in_http;
};

struct http_client {
    uv_loop_t *loop;
    const char *ca_pem;
    CURLM *multi;
    struct timer curl_timer, failure_timer;
    TAILQ_HEAD(, http_call) running, failed;
    size_t count;
    bool closed;
};

static void call_finish(struct http_call *call, struct http_answer *answer)
{
    call->http->count--;
    curl_easy_cleanup(call->curl);
    call->done(call->owner, answer);
    json_decref(answer->body);
    curl_slist_free_all(call->headers);
    buffer_free(&call->received);
    free(call);
}

static void call_withdraw(struct http_call *call)
{
    TAILQ_REMOVE(&call->http->running, call, in_http);
    curl_multi_remove_handle(call->http->multi, call->curl);
}

static void call_complete(struct http_call *call, CURLcode outcome)
{
    struct http_answer answer = {.problem = curl_easy_strerror(outcome)};
    if (outcome == CURLE_OK) {
        struct error err;
        text_to_unsigned(curl_response_header(call->curl, "X-Nomad-Index") ?: "", INT64_MAX,
                         &answer.index);
        answer.status = (int)curl_status(call->curl);
        answer.problem = buffer_text(&call->received);
        answer.body = json_parse(answer.problem, call->received.length, &err);
    }
    call_withdraw(call);
    call_finish(call, &answer);
}

static void http_client_drive(struct http_client *http, curl_socket_t socket, int events)
{
    int left;
    curl_multi_socket_action(http->multi, socket, events, &left);
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi, &left));) {
        struct http_call *call;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        call_complete(call, message->data.result);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    uv_os_fd_t socket = -1;
    uv_fileno((uv_handle_t *)poll, &socket);
    http_client_drive(poll->data, socket,
                      status < 0 ? CURL_CSELECT_ERR
                                 : (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
                                       (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static int on_socket_change(CURL *curl, curl_socket_t socket, int wanted, void *owner, void *known)
{
    struct http_client *http = owner;
    uv_poll_t *poll = known;
    if (wanted == CURL_POLL_REMOVE) {
        if (poll)
            handle_free(poll);
        return 0;
    }
    if (!poll) {
        poll = NEW(uv_poll_t);
        if (uv_poll_init_socket(http->loop, poll, socket) != 0) {
            free(poll);
            return 0; /* the call runs into its timeout */
        }
        poll->data = http;
        curl_multi_assign(http->multi, socket, poll);
    }
    uv_poll_start(poll,
                  (wanted & CURL_POLL_IN ? UV_READABLE : 0) |
                      (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0),
                  on_ready);
    return 0;
}

static void on_curl_timer(void *owner)
{
    http_client_drive(owner, CURL_SOCKET_TIMEOUT, 0);
}

static int on_timeout_change(CURLM *multi, long ms, void *owner)
{
    struct http_client *http = owner;
    if (ms < 0)
        timer_stop(&http->curl_timer);
    else
        timer_start(&http->curl_timer, (uint64_t)ms);
    return 0;
}

static void on_failure_timer(void *owner)
{
    struct http_client *http = owner;
    for (struct http_call *call; (call = TAILQ_FIRST(&http->failed));) {
        TAILQ_REMOVE(&http->failed, call, in_http);
        call_finish(call, &(struct http_answer){.problem = call->refusal});
    }
}

static void call_refuse(struct http_call *call, const char *why)
{
    call->refusal = why;
    TAILQ_INSERT_TAIL(&call->http->failed, call, in_http);
    timer_start(&call->http->failure_timer, 0);
}

struct http_client *http_client_new(uv_loop_t *loop, const char *ca_pem)
{
    struct http_client *http = NEW(struct http_client);
    *http = (struct http_client){loop, ca_pem, curl_multi_init()};
    TAILQ_INIT(&http->running);
    TAILQ_INIT(&http->failed);
    timer_init(&http->curl_timer, loop, on_curl_timer, http);
    timer_init(&http->failure_timer, loop, on_failure_timer, http);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, on_timeout_change);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, 4L * FLEET_NODES);
    return http;
}

void http_client_cancel(struct http_call *call, const char *why)
{
    if (call->refusal)
        return;
    call_withdraw(call);
    call_refuse(call, why);
}

void http_client_close(struct http_client *http)
{
    http->closed = true;
    struct http_call *call;
    TAILQ_FOREACH_SAFE(call, &http->running, in_http)
        http_client_cancel(call, "this node is stopping");
    timer_stop(&http->curl_timer);
}

void http_client_free(struct http_client *http)
{
    curl_multi_cleanup(http->multi);
    timer_free(&http->curl_timer);
    timer_free(&http->failure_timer);
    free(http);
}

static size_t on_received(char *data, size_t size, size_t count, void *owner)
{
    struct http_call *call = owner;
    return buffer_append_within(&call->received, data, count, FLEET_ANSWER_BYTES) ? count : 0;
}

/* A call may rightly wait for minutes, so its timeout cannot detect a dead host. TCP_USER_TIMEOUT
 * drops a connection whose peer stops acknowledging. */
static int on_new_socket(void *owner, curl_socket_t socket, curlsocktype purpose)
{
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){SILENCE_MS}, sizeof(int));
    return CURL_SOCKOPT_OK;
}

static void call_prepare(struct http_call *call, const struct http_client_request *request)
{
    CURL *curl = call->curl = curl_easy_init();
    call->headers =
        curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
    if (request->header)
        call->headers = curl_slist_append(call->headers, request->header);
    curl_prepare(curl, &(struct curl_options){request->verb, request->url, call->headers,
                                              on_received, call, .timeout_ms = request->timeout_ms,
                                              .connect_timeout_ms = FLEET_CALL_MS,
                                              .ca_pem = call->http->ca_pem, .no_proxy = true});
    curl_easy_setopt(curl, CURLOPT_PRIVATE, call);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, request->socket);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, IDLE_CONNECTION_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, (long)!request->socket);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, PROBE_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, PROBE_S);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_new_socket);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* never wait for a stuck name lookup */
    if (request->body) {
        AUTO_BUFFER struct buffer text = {0};
        json_write(&text, request->body);
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, buffer_text(&text));
    }
}

struct http_call *http_client_send(struct http_client *http,
                                   const struct http_client_request *request, http_done *done,
                                   void *owner)
{
    struct http_call *call = NEW(struct http_call);
    *call = (struct http_call){.http = http, .done = done, .owner = owner};
    if (++http->count > FLEET_CALLS || http->closed) {
        call_refuse(call, http->closed ? "this node is stopping"
                                       : "this node has too many calls in flight");
        return call;
    }
    call_prepare(call, request);
    TAILQ_INSERT_TAIL(&http->running, call, in_http);
    curl_multi_add_handle(http->multi, call->curl);
    return call;
}
