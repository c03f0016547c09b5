#include "guest-desktop/agent/extension_port.h"

#include "common/guest_extensions.h"
#include "common/json.h"
#include "common/text.h"
#include "guest-desktop/agent/pipe.h"
#include "guest-desktop/agent/websocket.h"

enum {
    CONNECTIONS_MAX = 64,
    HEAD_MAX = 65536,
};

struct connection {
    struct extension_port *port;
    struct pipe *pipe;
    struct stream *stream; /* NULL until the request has come */
    struct buffer input;
    struct websocket_frame frame;
    bool writing_message; /* the socket is in the middle of one */
};

static void connection_free(void *owner)
{
    struct connection *connection = owner;
    stream_close(connection->stream, NULL);
    pipe_free(connection->pipe);
    buffer_free(&connection->input);
    listener_release(&connection->port->listener);
    free(connection);
}

static bool connection_write(struct connection *connection, enum websocket_opcode opcode,
                             bool final, const void *data, size_t size)
{
    AUTO_BUFFER struct buffer frame = {0};
    websocket_write_frame(&frame, opcode, final, data, size);
    return pipe_write(connection->pipe, frame.data, frame.length);
}

static void connection_close(struct connection *connection)
{
    connection_write(connection, WEBSOCKET_CLOSE, true, NULL, 0);
    connection_free(connection);
}

/* From the host */

static void on_stream_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct connection *connection = owner;
    if (!connection_write(connection,
                          connection->writing_message ? WEBSOCKET_CONTINUATION : WEBSOCKET_TEXT,
                          last, data, size))
        stream_pause(connection->stream);
    connection->writing_message = !last;
}

static void on_stream_drain(void *owner)
{
    struct connection *connection = owner;
    pipe_set_paused(connection->pipe, false);
}

static void on_stream_close(void *owner, json_t *result, const struct error *err)
{
    struct connection *connection = owner;
    connection->stream = NULL;
    connection_close(connection);
}

/* From the browser */

/* A page cannot choose its Origin, so it is turned away here. The host checks the rest. */
static bool connection_open(struct connection *connection, const char *head)
{
    static const struct stream_ops OPS = {
        .on_data = on_stream_data,
        .on_drain = on_stream_drain,
        .on_close = on_stream_close,
    };
    struct link *link = connection->port->endpoint->link;
    CLEANUP(websocket_request_clear) struct websocket_request request;
    if (!websocket_request_read(&request, head) || !link ||
        !text_after(request.origin, EXTENSION_SCHEME))
        return false;
    connection->stream = stream_open(link,
                                     json_pack("{ss so so}", "op", "extension_cdp", "key",
                                               json_lossy_text(request.path + 1), "origin",
                                               json_lossy_text(request.origin)),
                                     &OPS, connection);
    AUTO_BUFFER struct buffer answer = {0};
    websocket_write_acceptance(&answer, &request);
    pipe_write(connection->pipe, answer.data, answer.length);
    return true;
}

/* A browser sends no frame before it has the answer. */
static void read_head(struct connection *connection)
{
    const char *head = buffer_text(&connection->input);
    if (!strstr(head, "\r\n\r\n") && connection->input.length <= HEAD_MAX)
        return;
    if (connection_open(connection, head))
        buffer_free(&connection->input);
    else
        connection_free(connection);
}

/* A browser sends no control frame but the one that closes. */
static void read_frames(struct connection *connection)
{
    const struct websocket_frame *frame = &connection->frame;
    AUTO_BUFFER struct buffer payload = {0};
    while (websocket_read(&connection->frame, &connection->input, &payload)) {
        if (frame->opcode >= WEBSOCKET_CLOSE) {
            connection_close(connection);
            return;
        }
        (frame->final && frame->remaining == 0 ? stream_send : stream_write)(
            connection->stream, payload.data, payload.length);
    }
    pipe_set_paused(connection->pipe, stream_congested(connection->stream));
}

static void on_pipe_data(void *owner, const uint8_t *data, size_t size)
{
    struct connection *connection = owner;
    buffer_append(&connection->input, data, size);
    (connection->stream ? read_frames : read_head)(connection);
}

static void on_pipe_drain(void *owner)
{
    struct connection *connection = owner;
    stream_resume(connection->stream);
}

static bool on_connection(void *owner, int fd)
{
    static const struct pipe_ops OPS = {on_pipe_data, connection_free, on_pipe_drain};
    struct extension_port *port = owner;
    if (!listener_is_browser(&port->listener, fd))
        return false;
    struct connection *connection = NEW(struct connection);
    connection->port = port;
    connection->pipe = pipe_new(port->listener.poll.loop, fd, &OPS, connection);
    return true;
}

bool extension_port_start(struct extension_port *port, uv_loop_t *loop,
                          const struct link_endpoint *endpoint, struct error *err)
{
    *port = (struct extension_port){{EXTENSION_CDP_PORT, CONNECTIONS_MAX, on_connection, port},
                                    endpoint};
    return listener_start(&port->listener, loop, err);
}
