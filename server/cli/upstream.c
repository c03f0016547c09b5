#include "server/cli/upstream.h"

#include "common/limits.h"
#include "common/list.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/cli/client.h"

#include <libwebsockets.h>

#define READ_SIZE (64 * KIB)
#define CONGESTED_SIZE MIB
#define MESSAGE_MAX (LIMIT_CDP_MESSAGE + KIB)
#define HEADERS_SIZE (16 * KIB)
#define CLOSE_CODE_SIZE 2

DEFINE_CLEANUP(CURLU, curl_url_cleanup)
DEFINE_CLEANUP(char, curl_free)

struct message {
    STAILQ_ENTRY(message) in_upstream;
    enum lws_write_protocol kind;
    size_t size;
    uint8_t bytes[]; /* LWS_PRE of room, then the text */
};

struct upstream {
    const struct upstream_ops *ops; /* NULL once it has been given up */
    void *owner;
    struct lws *wsi; /* NULL before it is dialled, and once it has ended */
    bool open;
    char *bearer;
    STAILQ_HEAD(, message) output;
    size_t queued;
    struct buffer input;

    struct timer end;
    bool orderly; /* the server closed it with no error */
    struct error why;
};

static void drop_first_message(struct upstream *upstream)
{
    struct message *message = STAILQ_FIRST(&upstream->output);
    STAILQ_REMOVE_HEAD(&upstream->output, in_upstream);
    upstream->queued -= sizeof(*message) + message->size;
    free(message);
}

static void on_end(void *owner)
{
    struct upstream *upstream = owner;
    if (upstream->ops)
        upstream->ops->on_close(upstream->owner, upstream->orderly ? NULL : &upstream->why);
    while (!STAILQ_EMPTY(&upstream->output))
        drop_first_message(upstream);
    buffer_free(&upstream->input);
    timer_free(&upstream->end);
    free(upstream->bearer);
    free(upstream);
}

static void upstream_end(struct upstream *upstream)
{
    upstream->wsi = NULL;
    upstream->open = false;
    timer_start(&upstream->end, 0);
}

static int on_writable(struct upstream *upstream)
{
    if (STAILQ_EMPTY(&upstream->output) && !upstream->ops) {
        lws_set_timer_usecs(upstream->wsi, 1); /* as in daemon/http/socket.c */
        return 0;
    }
    bool was_congested = upstream_congested(upstream);
    struct message *message;
    while ((message = STAILQ_FIRST(&upstream->output)) && !lws_partial_buffered(upstream->wsi)) {
        if (lws_write(upstream->wsi, message->bytes + LWS_PRE, message->size, message->kind) < 0)
            return -1;
        drop_first_message(upstream);
    }
    if (message || !upstream->ops)
        lws_callback_on_writable(upstream->wsi);
    if (upstream->ops && was_congested && !upstream_congested(upstream))
        upstream->ops->on_drain(upstream->owner);
    return 0;
}

static int on_data(struct upstream *upstream, const void *data, size_t size)
{
    if (lws_frame_is_binary(upstream->wsi)) {
        if (upstream->ops && upstream->ops->on_bytes)
            upstream->ops->on_bytes(upstream->owner, data, size);
        return 0;
    }
    if (!buffer_append_within(&upstream->input, data, size, MESSAGE_MAX))
        return -1;
    if (!lws_is_final_fragment(upstream->wsi) || lws_remaining_packet_payload(upstream->wsi))
        return 0;
    if (upstream->ops)
        upstream->ops->on_message(upstream->owner, buffer_text(&upstream->input),
                                  upstream->input.length);
    buffer_free(&upstream->input);
    return 0;
}

/* The server's reason is "code: message", or is empty. */
static void read_close_frame(struct upstream *upstream, const char *frame, size_t size)
{
    upstream->orderly = size <= CLOSE_CODE_SIZE;
    if (upstream->orderly)
        return;
    AUTO_FREE char *reason = xstrndup(frame + CLOSE_CODE_SIZE, size - CLOSE_CODE_SIZE);
    const char *colon = strstr(reason, ": ");
    json_auto_t *error =
        json_pack("{so so}", "code", json_lossy(reason, strcspn(reason, ":")), "message",
                  json_lossy_text(colon ? colon + strlen(": ") : reason));
    error_from_json(&upstream->why, error);
}

static int add_bearer(struct upstream *upstream, struct lws *wsi, uint8_t **at, size_t room)
{
    return lws_add_http_header_by_token(wsi, WSI_TOKEN_HTTP_AUTHORIZATION,
                                        (const uint8_t *)upstream->bearer,
                                        (int)strlen(upstream->bearer), at, *at + room);
}

static int on_event(struct lws *wsi, enum lws_callback_reasons reason, void *user, void *data,
                    size_t size)
{
    /* These come with a stand-in for a connection. */
    if (reason == LWS_CALLBACK_OPENSSL_LOAD_EXTRA_CLIENT_VERIFY_CERTS || !wsi)
        return 0;
    struct upstream *upstream = lws_get_opaque_user_data(wsi);
    switch (upstream ? reason : LWS_CALLBACK_USER) {
    case LWS_CALLBACK_CLIENT_APPEND_HANDSHAKE_HEADER:
        return add_bearer(upstream, wsi, data, size);
    case LWS_CALLBACK_CLIENT_ESTABLISHED:
        upstream->open = true;
        lws_callback_on_writable(wsi);
        return 0;
    case LWS_CALLBACK_CLIENT_WRITEABLE:
        return on_writable(upstream);
    case LWS_CALLBACK_CLIENT_RECEIVE:
        return on_data(upstream, data, size);
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        read_close_frame(upstream, data, size);
        return 0;
    case LWS_CALLBACK_CLIENT_CONNECTION_ERROR:
        error_set(&upstream->why, ERROR_UNAVAILABLE,
                  "the server did not open its WebSocket (%s); it takes an agent's or an admin's "
                  "token",
                  data ? (const char *)data : "no answer");
        __attribute__((fallthrough));
    case LWS_CALLBACK_CLIENT_CLOSED:
    case LWS_CALLBACK_WSI_DESTROY:
        lws_set_opaque_user_data(wsi, NULL);
        upstream_end(upstream);
        return 0;
    case LWS_CALLBACK_TIMER:
        return -1;
    default:
        return 0;
    }
}

bool upstreams_open(struct lws_context **context, uv_loop_t *loop, struct error *err)
{
    static const struct lws_protocols PROTOCOLS[] = {
        {"deskbox", on_event, .rx_buffer_size = READ_SIZE, .tx_packet_size = 2 * MIB},
        {0},
    };
    AUTO_FREE char *url = client_url();
    bool secure = strncasecmp(url, "https:", strlen("https:")) == 0;
    /* It would log to stderr. What goes wrong with a socket reaches on_event() anyway. */
    lws_set_log_level(0, NULL);
    *context = lws_create_context(&(struct lws_context_creation_info){
        .options = LWS_SERVER_OPTION_LIBUV | (secure ? LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT : 0),
        .foreign_loops = (void *[]){loop},
        .pcontext = context,
        .port = CONTEXT_PORT_NO_LISTEN,
        .protocols = PROTOCOLS,
        .client_ssl_ca_filepath = client_ca_file(),
        .http_proxy_address = "", /* or it would obey http_proxy, and not no_proxy */
        .max_http_header_data = HEADERS_SIZE,
        .pt_serv_buf_size = READ_SIZE,
        .gid = -1,
        .uid = -1,
    });
    return *context || error_set(err, ERROR_INTERNAL, "libwebsockets did not start as a client");
}

void upstreams_close(struct lws_context **context)
{
    if (*context)
        lws_context_destroy(*context);
}

struct upstream *upstream_new(uv_loop_t *loop, const struct upstream_ops *ops, void *owner)
{
    struct upstream *upstream = NEW(struct upstream);
    *upstream = (struct upstream){.ops = ops, .owner = owner};
    STAILQ_INIT(&upstream->output);
    timer_init(&upstream->end, loop, on_end, upstream);
    error_set(&upstream->why, ERROR_UNAVAILABLE, "the connection to the server was lost");
    return upstream;
}

static char *url_part(CURLU *url, CURLUPart which, unsigned flags)
{
    CLEANUP(curl_free_cleanup) char *part = NULL;
    curl_url_get(url, which, &part, flags);
    return xstrdup(part ?: "");
}

void upstream_dial(struct upstream *upstream, struct lws_context *context, const char *path,
                   const char *token)
{
    AUTO_FREE char *address = client_address(path);
    CLEANUP(curl_url_cleanup_cleanup) CURLU *url = curl_url();
    curl_url_set(url, CURLUPART_URL, address, CURLU_GUESS_SCHEME);
    AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    AUTO_FREE char *port = url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    AUTO_FREE char *route = url_part(url, CURLUPART_PATH, 0);
    AUTO_FREE char *query = url_part(url, CURLUPART_QUERY, 0);
    AUTO_FREE char *authority = xasprintf("%s:%s", host, port);
    AUTO_FREE char *target = xasprintf("%s%s%s", route, query[0] ? "?" : "", query);
    uint64_t number = 0;
    text_to_unsigned(port, UINT16_MAX, &number);

    upstream->bearer = xasprintf("Bearer %s", token);
    struct lws *wsi = lws_client_connect_via_info(&(struct lws_client_connect_info){
        .context = context,
        .address = text_trim(host, "[]"),
        .port = (int)number,
        .ssl_connection =
            LCCSCF_HTTP_NO_FOLLOW_REDIRECT | (text_equal(scheme, "https") ? LCCSCF_USE_SSL : 0),
        .path = target,
        .host = authority,
        .alpn = "http/1.1",
        .local_protocol_name = "deskbox",
        .opaque_user_data = upstream,
    });
    if (wsi && !timer_running(&upstream->end))
        upstream->wsi = wsi;
    else
        upstream_end(upstream);
}

static void enqueue(struct upstream *upstream, enum lws_write_protocol kind, const void *text,
                    size_t length)
{
    struct message *message = xmalloc(sizeof(*message) + LWS_PRE + length);
    message->kind = kind;
    message->size = length;
    memcpy(message->bytes + LWS_PRE, text, length);
    STAILQ_INSERT_TAIL(&upstream->output, message, in_upstream);
    upstream->queued += sizeof(*message) + length;
    if (upstream->open)
        lws_callback_on_writable(upstream->wsi);
}

void upstream_send(struct upstream *upstream, const void *text, size_t length)
{
    enqueue(upstream, LWS_WRITE_TEXT, text, length);
}

void upstream_send_bytes(struct upstream *upstream, const void *data, size_t size)
{
    enqueue(upstream, LWS_WRITE_BINARY, data, size);
}

bool upstream_congested(const struct upstream *upstream)
{
    return upstream->queued > CONGESTED_SIZE;
}

void upstream_pause(struct upstream *upstream, bool paused)
{
    if (upstream->open)
        lws_rx_flow_control(upstream->wsi, !paused);
}

void upstream_close(struct upstream *upstream)
{
    if (!upstream)
        return;
    upstream->ops = NULL;
    upstream_pause(upstream, false);
    if (upstream->open)
        lws_callback_on_writable(upstream->wsi);
    else if (!upstream->wsi)
        upstream_end(upstream);
}
