#include "server/daemon/http/socket.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/http/request.h"
#include "server/protocol/token.h"

#define CONGESTED_SIZE MIB
#define CLOSE_REASON_SIZE 123
#define CLOSE_CODE_BASE 4000

struct piece {
    enum lws_write_protocol kind;
    size_t size;
    TAILQ_ENTRY(piece) in_socket;
    uint8_t bytes[]; /* LWS_PRE of room, then the data */
};

struct socket {
    struct http *http;
    struct lws *wsi;
    struct token token;
    const struct socket_ops *ops; /* NULL once closing */
    void *owner;
    bool open, writing_message;
    struct message_limit limit;
    size_t received;
    TAILQ_HEAD(, piece) pieces;
    size_t queued;
    int close_code;
    char close_reason[CLOSE_REASON_SIZE + 1];
    TAILQ_ENTRY(socket) in_http;
};

struct socket *socket_upgrade(struct request *request, struct message_limit limit,
                              const struct socket_ops *ops, void *owner)
{
    struct socket *socket = NEW(struct socket);
    *socket = (struct socket){
        .http = request->http,
        .wsi = request->wsi,
        .token = request->token,
        .ops = ops,
        .owner = owner,
        .limit = limit,
    };
    TAILQ_INIT(&socket->pieces);
    TAILQ_INSERT_TAIL(&socket->http->sockets, socket, in_http);
    request->socket = socket;
    return socket;
}

struct socket *socket_accept(struct request *request, struct message_limit limit,
                             const struct socket_ops *ops, void *owner)
{
    struct socket *socket = socket_upgrade(request, limit, ops, owner);
    request_release(request);
    return socket;
}

const struct token *socket_token(const struct socket *socket)
{
    return &socket->token;
}

static void socket_wake(struct socket *socket)
{
    if (socket->open)
        lws_callback_on_writable(socket->wsi);
}

void socket_write(struct socket *socket, const void *data, size_t size, bool binary, bool last)
{
    struct piece *piece = xmalloc(sizeof(*piece) + LWS_PRE + size);
    piece->kind = lws_write_ws_flags(binary ? LWS_WRITE_BINARY : LWS_WRITE_TEXT,
                                     !socket->writing_message, last);
    piece->size = size;
    if (size)
        memcpy(piece->bytes + LWS_PRE, data, size);
    TAILQ_INSERT_TAIL(&socket->pieces, piece, in_socket);
    socket->writing_message = !last;
    socket->queued += sizeof(*piece) + size;
    socket_wake(socket);
}

size_t socket_queued(const struct socket *socket)
{
    return socket->queued;
}

bool socket_congested(const struct socket *socket)
{
    return socket->queued > CONGESTED_SIZE;
}

void socket_pause(struct socket *socket, bool paused)
{
    if (socket->open)
        lws_rx_flow_control(socket->wsi, !paused);
}

void socket_close(struct socket *socket, const struct error *why)
{
    socket->ops = NULL;
    socket->close_code = LWS_CLOSE_STATUS_NORMAL;
    if (why) {
        AUTO_FREE char *reason = xasprintf("%s: %s", error_name(why->code), why->message);
        socket->close_code = CLOSE_CODE_BASE + error_http_status(why->code);
        text_copy(socket->close_reason, sizeof(socket->close_reason), reason);
        text_make_printable(socket->close_reason);
    }
    socket_pause(socket, false);
    socket_wake(socket);
    if (socket->open)
        lws_set_timeout(socket->wsi, PENDING_TIMEOUT_CLOSE_SEND,
                        (int)socket->http->config.limits->socket_ping_s);
}

static void socket_expel(struct socket *socket, const struct error *why)
{
    const struct socket_ops *ops = socket->ops;
    socket_close(socket, why);
    ops->on_close(socket->owner);
}

void http_check_tokens(struct http *http)
{
    struct error err;
    struct socket *socket;
    /* One without a token was accepted only to be told so. */
    TAILQ_FOREACH(socket, &http->sockets, in_http)
        if (socket->ops && *socket->token.id &&
            !http->ops->check_token(http->owner, socket->token.id, &err))
            socket_expel(socket, &err);
    if (http->token_watcher.check)
        http->token_watcher.check(http->token_watcher.owner);
}

static void socket_drop_piece(struct socket *socket, struct piece *piece)
{
    TAILQ_REMOVE(&socket->pieces, piece, in_socket);
    socket->queued -= sizeof(*piece) + piece->size;
    free(piece);
}

static int socket_on_writable(struct socket *socket)
{
    bool was_congested = socket_congested(socket);
    if (TAILQ_EMPTY(&socket->pieces) && !socket->ops) {
        /* Debian's build closes twice if this returns -1, and loses the close frame. A timer's
         * callback closes once. */
        lws_close_reason(socket->wsi, socket->close_code, (uint8_t *)socket->close_reason,
                         strlen(socket->close_reason));
        lws_set_timer_usecs(socket->wsi, 1);
        return 0;
    }
    struct piece *piece;
    TAILQ_FOREACH_SAFE(piece, &socket->pieces, in_socket) {
        if (lws_write(socket->wsi, piece->bytes + LWS_PRE, piece->size, piece->kind) < 0)
            return -1;
        socket_drop_piece(socket, piece);
        if (lws_partial_buffered(socket->wsi))
            break;
    }
    if (!TAILQ_EMPTY(&socket->pieces) || !socket->ops)
        socket_wake(socket);
    if (was_congested && !socket_congested(socket) && socket->ops && socket->ops->on_drain)
        socket->ops->on_drain(socket->owner);
    return 0;
}

static void socket_refuse_message(struct socket *socket)
{
    const struct message_limit *limit = &socket->limit;
    AUTO_FREE char *named = limit->name ? xasprintf(" (limit %s)", limit->name) : xstrdup("");
    socket_expel(socket, ERROR(ERROR_TOO_LARGE, "a message may have %zu bytes at most%s",
                               limit->size, named));
}

static void socket_on_data(struct socket *socket, const void *data, size_t size)
{
    size_t offset = socket->received;
    bool last = lws_is_final_fragment(socket->wsi) && !lws_remaining_packet_payload(socket->wsi);
    socket->received = last ? 0 : offset + size;
    if (!socket->ops || (size == 0 && !last))
        return;
    if (size > socket->limit.size - offset)
        socket_refuse_message(socket);
    else if (socket->ops->on_data)
        socket->ops->on_data(socket->owner, data, size, offset, lws_frame_is_binary(socket->wsi),
                             last);
}

static void socket_free(struct socket *socket)
{
    socket->open = false;
    if (socket->ops)
        socket_expel(socket, NULL);
    struct piece *piece;
    TAILQ_FOREACH_SAFE(piece, &socket->pieces, in_socket)
        socket_drop_piece(socket, piece);
    TAILQ_REMOVE(&socket->http->sockets, socket, in_http);
    free(socket);
}

int socket_on_event(struct socket *socket, enum lws_callback_reasons reason, const void *data,
                    size_t size)
{
    switch (reason) {
    case LWS_CALLBACK_ESTABLISHED:
        socket->open = true;
        socket_wake(socket);
        return 0;
    case LWS_CALLBACK_RECEIVE:
        socket_on_data(socket, data, size);
        return 0;
    case LWS_CALLBACK_SERVER_WRITEABLE:
        return socket_on_writable(socket);
    default:
        socket_free(socket);
        return 0;
    }
}
