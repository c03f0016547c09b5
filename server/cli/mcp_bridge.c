#include "server/cli/mcp_bridge.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/list.h"
#include "common/log.h"
#include "common/text.h"
#include "server/cli/client.h"
#include "server/daemon/mcp/headers.h"
#include "server/daemon/mcp/rpc.h"
#include "server/daemon/mcp/tools.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
#define TICK_MS 1000
#define END_SESSION_TIMEOUT_S 10L

struct transfer {
    struct bridge *bridge;
    CURL *curl;
    struct curl_slist *headers;
    json_t *id; /* of a request that has no answer yet */
    bool stateless;
    struct buffer line;
    TAILQ_ENTRY(transfer) in_bridge;
};

/* The client's connection, or a desktop whose handle has passed through. It is ended when the
 * client leaves. */
struct chat {
    char *header;            /* which names it */
    struct transfer *stream; /* an open GET, so the server notices if we are killed */
    int64_t stream_due_ms;
    TAILQ_ENTRY(chat) in_bridge;
};

struct bridge {
    const char *path, *token;
    char *url;  /* the server's, for messages */
    char *peer; /* the header Mcp-Session-Id */
    CURLM *multi;
    TAILQ_HEAD(, transfer) posts;
    struct transfer *pending; /* its response headers must come before the next POST */
    TAILQ_HEAD(, chat) chats;
    struct buffer input;
    bool input_ended, skipping; /* `skipping` drops the rest of a line that is too long */
};

static void print_line(const void *text, size_t length)
{
    fwrite(text, 1, length, stdout);
    putchar('\n');
    fflush(stdout);
}

static void print_error(json_t *id, enum rpc_fault fault, const struct error *err)
{
    json_auto_t *message = rpc_error(id, fault, err);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, message);
    print_line(text.data, text.length);
    log_error("%s", err->message);
}

/* An event's data and a JSON answer are each one line. */
static void take_line(struct transfer *transfer, const char *line)
{
    const char *data = text_after(line, "data: ");
    const char *text = data ? data : line;
    struct error err;
    json_auto_t *message = *text == '{' ? json_parse(text, strlen(text), &err) : NULL;
    json_t *error = json_object_get(message, "error");
    if (!transfer->id || !message)
        return;
    if (json_object_get(message, "result") || json_object_get(message, "method")) {
        print_line(text, strlen(text));
    } else if (error && json_equal(json_object_get(message, "id"), transfer->id)) {
        print_line(text, strlen(text));
        log_error("%s", json_get_string(error, "message", ""));
    } else if (error) {
        json_t *ours = json_object_get(error, "data");
        error_from_json(&err, ours ? ours : error);
        print_error(transfer->id, json_get_integer(error, "code", RPC_INTERNAL_ERROR), &err);
    }
    if (error || json_object_get(message, "result"))
        json_decref(STEAL(transfer->id));
}

static size_t on_body(char *data, size_t size, size_t count, void *owner)
{
    struct transfer *transfer = owner;
    for (size_t at = 0, length; at < count; at += length + 1) {
        const char *end = memchr(data + at, '\n', count - at);
        length = end ? (size_t)(end - data) - at : count - at;
        if (!buffer_append_within(&transfer->line, data + at, length, 2 * LIMIT_CALL_RESULT))
            return 0;
        if (end) {
            take_line(transfer, buffer_text(&transfer->line));
            buffer_clear(&transfer->line);
        }
    }
    return count;
}

static void add_chat(struct bridge *bridge, const char *header)
{
    struct chat *chat;
    TAILQ_FOREACH(chat, &bridge->chats, in_bridge)
        if (text_equal(chat->header, header))
            return;
    chat = NEW(struct chat);
    chat->header = xstrdup(header);
    TAILQ_INSERT_TAIL(&bridge->chats, chat, in_bridge);
}

static size_t on_header(char *data, size_t size, size_t count, void *owner)
{
    struct transfer *transfer = owner;
    struct bridge *bridge = transfer->bridge;
    AUTO_FREE char *line = xstrndup(data, count);
    char *value = text_trim(line, "\r\n");
    const char *name = strsep(&value, ":");
    if (value && strcasecmp(name, "Mcp-Session-Id") == 0) {
        free(bridge->peer);
        bridge->peer = xasprintf("%s:%s", name, value);
        add_chat(bridge, bridge->peer);
    } else if (value && strcasecmp(name, HEADER_HANDLE_USED) == 0) {
        AUTO_FREE char *header = xasprintf(HEADER_HANDLE ":%s", value);
        add_chat(bridge, header);
    }
    if (!*name && bridge->pending == transfer)
        bridge->pending = NULL;
    return count;
}

/* `value` may be any JSON, or NULL. */
static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
                                     const json_t *value)
{
    if (!json_is_string(value) || json_string_length(value) == 0)
        return headers;
    AUTO_FREE char *encoded = header_encode(json_string_value(value));
    AUTO_FREE char *line = xasprintf("%s: %.*s", name, HEADER_SIZE, encoded);
    return curl_slist_append(headers, line);
}

/* Over HTTP a stateless request repeats some of itself in headers. */
static struct curl_slist *stateless_headers(const json_t *message)
{
    const json_t *params = json_object_get(message, "params");
    struct curl_slist *headers =
        add_header(NULL, "MCP-Protocol-Version", rpc_meta(message, "protocolVersion"));
    headers = add_header(headers, "Mcp-Method", json_object_get(message, "method"));
    headers = add_header(headers, "Mcp-Name", json_object_get(params, "name"));
    return add_header(headers, HEADER_HANDLE,
                      json_object_get(json_object_get(params, "arguments"), TOOL_HANDLE));
}

/* Takes over `more`, which may be NULL. */
static struct transfer *transfer_new(struct bridge *bridge, const char *verb,
                                     struct curl_slist *more)
{
    AUTO_FREE char *bearer = xasprintf("Authorization: Bearer %s", bridge->token);
    const char *headers[] = {bearer, "Content-Type: application/json",
                             "Expect:", "Accept: application/json, text/event-stream"};
    struct transfer *transfer = NEW(struct transfer);
    transfer->bridge = bridge;
    transfer->headers = more;
    for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
        transfer->headers = curl_slist_append(transfer->headers, headers[i]);
    CURL *curl = transfer->curl = client_curl(
        bridge->path, (struct curl_options){verb, .headers = transfer->headers, on_body, transfer});
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    return transfer;
}

static void transfer_free(struct transfer *transfer)
{
    struct bridge *bridge = transfer->bridge;
    if (bridge->pending == transfer)
        bridge->pending = NULL;
    curl_multi_remove_handle(bridge->multi, transfer->curl);
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    json_decref(transfer->id);
    buffer_free(&transfer->line);
    free(transfer);
}

static void chat_free(struct bridge *bridge, struct chat *chat)
{
    TAILQ_REMOVE(&bridge->chats, chat, in_bridge);
    if (chat->stream)
        transfer_free(chat->stream);
    free(chat->header);
    free(chat);
}

/* Over HTTP a stateless request is cancelled by closing it. */
static void cancel_stateless(struct bridge *bridge, const json_t *id)
{
    struct transfer *transfer;
    TAILQ_FOREACH_SAFE(transfer, &bridge->posts, in_bridge)
        if (transfer->stateless && json_equal(transfer->id, id)) {
            TAILQ_REMOVE(&bridge->posts, transfer, in_bridge);
            transfer_free(transfer);
        }
}

static void post(struct bridge *bridge, const void *text, size_t length)
{
    struct error err;
    json_auto_t *message = json_parse(text, length, &err);
    if (!json_is_object(message)) {
        print_error(NULL, message ? RPC_INVALID_REQUEST : RPC_PARSE_ERROR,
                    message ? ERROR(ERROR_BAD_REQUEST, "send one message a line, and no batch")
                            : &err);
        return;
    }
    if (text_equal(json_get_string(message, "method", NULL), "notifications/cancelled")) {
        cancel_stateless(bridge, json_object_get(json_object_get(message, "params"), "requestId"));
        if (!bridge->peer)
            return;
    }
    bool stateless = rpc_meta(message, "protocolVersion");
    struct transfer *transfer = bridge->pending =
        transfer_new(bridge, "POST",
                     stateless      ? stateless_headers(message)
                     : bridge->peer ? curl_slist_append(NULL, bridge->peer)
                                    : NULL);
    transfer->stateless = stateless;
    if (json_object_get(message, "method"))
        transfer->id = json_incref(json_object_get(message, "id"));
    curl_easy_setopt(transfer->curl, CURLOPT_POSTFIELDSIZE, (long)length);
    curl_easy_setopt(transfer->curl, CURLOPT_COPYPOSTFIELDS, text);
    TAILQ_INSERT_TAIL(&bridge->posts, transfer, in_bridge);
    curl_multi_add_handle(bridge->multi, transfer->curl);
}

static void post_lines(struct bridge *bridge)
{
    struct buffer *input = &bridge->input;
    while (!bridge->pending && input->length) {
        const uint8_t *end = memchr(input->data, '\n', input->length);
        size_t length = end ? (size_t)(end - input->data) : input->length;
        /* A line that is too long but within this limit is still sent: the server's refusal can
         * name the request. */
        bool too_long = length > LIMIT_SOCKET_QUEUE;
        if (!end && !too_long)
            return;
        if (too_long && !bridge->skipping)
            print_error(NULL, RPC_INVALID_REQUEST,
                        ERROR(ERROR_TOO_LARGE, "a message may have 1 MiB"));
        else if (!bridge->skipping && strspn(buffer_text(input), " \t\r") < length)
            post(bridge, input->data, length);
        bridge->skipping = !end;
        buffer_consume(input, length + (end != NULL));
    }
}

static void read_input(struct bridge *bridge)
{
    ssize_t got = read(STDIN_FILENO, buffer_reserve(&bridge->input, READ_SIZE), READ_SIZE);
    bridge->input_ended = got <= 0;
    if (got > 0)
        bridge->input.length += (size_t)got;
    else
        buffer_put_u8(&bridge->input, '\n');
}

static void on_stream_done(struct bridge *bridge, struct chat *chat, long status)
{
    bool refused = status == 401 || status == 403;
    chat->stream_due_ms = refused ? INT64_MAX : clock_monotonic_ms() + TICK_MS;
    transfer_free(STEAL(chat->stream));
    if (status == 404 && text_after(chat->header, HEADER_HANDLE))
        chat_free(bridge, chat);
}

static void on_done(struct transfer *transfer, CURLcode outcome)
{
    struct bridge *bridge = transfer->bridge;
    long status = curl_status(transfer->curl);
    char *type = NULL;
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_TYPE, &type);
    struct chat *chat;
    TAILQ_FOREACH(chat, &bridge->chats, in_bridge)
        if (chat->stream == transfer) {
            on_stream_done(bridge, chat, status);
            return;
        }
    /* An event stream that ends cleanly with no answer means that the call was cancelled, which is
     * not an error. */
    if (transfer->id && outcome != CURLE_OK)
        print_error(transfer->id, RPC_INTERNAL_ERROR,
                    ERROR(ERROR_INTERNAL, "%s: %s; is the server running, and DESKBOX_URL right?",
                          bridge->url, curl_easy_strerror(outcome)));
    else if (transfer->id && !(type && text_after(type, "text/event-stream")))
        print_error(
            transfer->id, RPC_INTERNAL_ERROR,
            ERROR(ERROR_INTERNAL, "%s answered %ld, and not as Deskbox does", bridge->url, status));
    TAILQ_REMOVE(&bridge->posts, transfer, in_bridge);
    transfer_free(transfer);
}

static void run_transfers(struct bridge *bridge)
{
    struct chat *chat;
    TAILQ_FOREACH(chat, &bridge->chats, in_bridge)
        if (!chat->stream && clock_monotonic_ms() >= chat->stream_due_ms) {
            chat->stream = transfer_new(bridge, "GET", curl_slist_append(NULL, chat->header));
            curl_multi_add_handle(bridge->multi, chat->stream->curl);
        }
    int count;
    curl_multi_perform(bridge->multi, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(bridge->multi, &count));) {
        char *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        on_done((struct transfer *)transfer, message->data.result);
    }
}

/* The end of input lets calls finish, so that a file of requests gets its answers. */
static bool client_has_left(const struct bridge *bridge)
{
    struct pollfd output = {STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 ||
           (bridge->input_ended && bridge->input.length == 0 && TAILQ_EMPTY(&bridge->posts));
}

static void end_session(struct bridge *bridge, const struct chat *chat)
{
    struct transfer *transfer =
        transfer_new(bridge, "DELETE", curl_slist_append(NULL, chat->header));
    curl_easy_setopt(transfer->curl, CURLOPT_TIMEOUT, END_SESSION_TIMEOUT_S);
    CURLcode outcome = curl_easy_perform(transfer->curl);
    if (outcome != CURLE_OK)
        log_warning("the session may still be running: %s", curl_easy_strerror(outcome));
    transfer_free(transfer);
}

static int open_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

void mcp_bridge_run(const char *path, const char *token)
{
    AUTO_CLOSE int signals = open_signals();
    struct bridge bridge = {path, token, client_url(), .multi = curl_multi_init()};
    TAILQ_INIT(&bridge.posts);
    TAILQ_INIT(&bridge.chats);
    while (!client_has_left(&bridge)) {
        struct curl_waitfd waits[] = {{signals, CURL_WAIT_POLLIN},
                                      {STDIN_FILENO, CURL_WAIT_POLLIN}};
        bool reading = !bridge.input_ended && !bridge.pending;
        curl_multi_poll(bridge.multi, waits, 1 + reading, TICK_MS, NULL);
        if (waits[0].revents)
            break;
        /* libcurl wakes for a hang-up, and does not report it. */
        struct pollfd input = {STDIN_FILENO, POLLIN};
        if (reading && poll(&input, 1, 0) > 0)
            read_input(&bridge);
        run_transfers(&bridge);
        post_lines(&bridge);
    }
    struct chat *chat;
    TAILQ_FOREACH_SAFE(chat, &bridge.chats, in_bridge) {
        end_session(&bridge, chat);
        chat_free(&bridge, chat);
    }
    struct transfer *transfer;
    TAILQ_FOREACH_SAFE(transfer, &bridge.posts, in_bridge)
        transfer_free(transfer);
    curl_multi_cleanup(bridge.multi);
    buffer_free(&bridge.input);
    free(bridge.peer);
    free(bridge.url);
}
