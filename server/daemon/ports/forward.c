#include "server/daemon/ports/forward.h"

#include "server/daemon/http/socket.h"

#include <string.h>

struct forward {
    struct socket *socket;
    struct stream *stream; /* NULL once it is done */
    bool client_ended;
};

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct forward *forward = owner;
    socket_write(forward->socket, data, size, true, true);
    if (socket_congested(forward->socket))
        stream_pause(forward->stream);
}

static void on_worker_end(void *owner)
{
    struct forward *forward = owner;
    socket_write(forward->socket, FORWARD_END, strlen(FORWARD_END), false, true);
}

static void on_worker_drain(void *owner)
{
    socket_pause(((struct forward *)owner)->socket, false);
}

static void on_worker_close(void *owner, json_t *result, const struct error *err)
{
    struct forward *forward = owner;
    forward->stream = NULL;
    if (err) {
        socket_close(forward->socket, err);
        free(forward);
        return;
    }
    forward->client_ended = true;
    socket_pause(forward->socket, false);
    socket_write(forward->socket, FORWARD_DONE, strlen(FORWARD_DONE), false, true);
}

static void on_client_data(void *owner, const uint8_t *data, size_t size, size_t offset,
                           bool binary, bool last)
{
    struct forward *forward = owner;
    if (forward->client_ended)
        return;
    forward->client_ended = !binary;
    if (binary)
        stream_write(forward->stream, data, size);
    else
        stream_end(forward->stream);
    if (stream_congested(forward->stream))
        socket_pause(forward->socket, true);
}

static void on_client_drain(void *owner)
{
    struct forward *forward = owner;
    if (forward->stream)
        stream_resume(forward->stream);
}

/* What a client sent before it said that it was done still reaches the guest. */
static void on_client_close(void *owner)
{
    AUTO_FREE struct forward *forward = owner;
    if (forward->client_ended || !stream_congested(forward->stream))
        stream_close(forward->stream, NULL);
    else
        stream_fail(forward->stream, ERROR(ERROR_CANCELLED, "the client left"));
}

void forward_accept(struct session *session, struct request *request, const char *port_id)
{
    static const struct socket_ops CLIENT = {on_client_data, on_client_drain, on_client_close};
    static const struct stream_ops WORKER = {.on_data = on_worker_data,
                                             .on_end = on_worker_end,
                                             .on_drain = on_worker_drain,
                                             .on_close = on_worker_close,
                                             .bulk = true};
    struct forward *forward = NEW(struct forward);
    forward->stream =
        session_open_stream(session, request_token(request), request_base_url(request),
                            json_pack("{ss ss}", "op", "port", "id", port_id), &WORKER, forward);
    forward->socket = socket_accept(request, (struct message_limit){SIZE_MAX}, &CLIENT, forward);
}
