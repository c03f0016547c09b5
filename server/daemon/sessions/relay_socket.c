/* A client's WebSocket, passed to a session's worker piece by piece. */
#include "common/text.h"
#include "server/daemon/http/route.h"
#include "server/daemon/http/socket.h"
#include "server/daemon/sessions/relay.h"
#include "server/protocol/jobs.h"
#include "server/protocol/methods.h"

struct relay {
    struct socket *socket;
    struct stream *stream;
    enum relay_framing framing;
    struct session *driven; /* if this is a CDP client. It outlives the stream. */
};

static void relay_free(struct relay *relay, bool cut_off)
{
    if (relay->driven)
        linger_remove_client(relay->driven, cut_off);
    free(relay);
}

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct relay *relay = owner;
    bool binary = relay->framing != RELAY_TEXT;
    socket_write(relay->socket, data, size, binary, binary || last);
    if (socket_congested(relay->socket))
        stream_pause(relay->stream);
}

static void on_worker_drain(void *owner)
{
    struct relay *relay = owner;
    socket_pause(relay->socket, false);
}

/* A worker that fails closes with the result {"error"}, so that the data before it still arrives.
 */
static void on_worker_close(void *owner, json_t *result, const struct error *err)
{
    struct relay *relay = owner;
    struct error late;
    if (outcome_failed(result, &late))
        err = &late;
    socket_close(relay->socket, err);
    relay_free(relay, err);
}

static void on_client_data(void *owner, const uint8_t *data, size_t size, size_t offset,
                           bool binary, bool last)
{
    struct relay *relay = owner;
    if (relay->framing == RELAY_TERMINAL && offset == 0)
        stream_write(relay->stream, &(uint8_t){binary ? TERMINAL_KEYS : TERMINAL_RESIZE}, 1);
    if (last && relay->framing != RELAY_BYTES)
        stream_send(relay->stream, data, size);
    else
        stream_write(relay->stream, data, size);
    if (stream_congested(relay->stream))
        socket_pause(relay->socket, true);
}

static void on_client_drain(void *owner)
{
    struct relay *relay = owner;
    stream_resume(relay->stream);
}

static void on_client_close(void *owner)
{
    struct relay *relay = owner;
    if (stream_congested(relay->stream))
        stream_fail(relay->stream, ERROR(ERROR_CANCELLED, "the client left"));
    else
        stream_close(relay->stream, NULL);
    relay_free(relay, false);
}

void relay_socket(struct session *session, struct request *request, json_t *head,
                  enum relay_framing framing, struct message_limit limit)
{
    static const struct socket_ops CLIENT = {
        .on_data = on_client_data, .on_drain = on_client_drain, .on_close = on_client_close};
    static const struct stream_ops WORKER = {
        .on_data = on_worker_data, .on_drain = on_worker_drain, .on_close = on_worker_close};
    struct relay *relay = NEW(struct relay);
    relay->framing = framing;
    if (text_equal(json_get_string(head, "op", NULL), "cdp")) {
        relay->driven = session;
        linger_add_client(session);
    }
    relay->stream = session_open_stream(session, request_token(request), request_base_url(request),
                                        head, &WORKER, relay);
    relay->socket = socket_accept(request, limit, &CLIENT, relay);
}
