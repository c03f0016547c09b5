/* A guest's connection that speaks HTTP/2. Each stream becomes a `struct connection` of its own for
 * one exchange, and so meets the same guards as a request in HTTP/1.1. */
#include "server/worker/egress/connection.h"

#include "common/text.h"
#include "server/worker/egress/http2_message.h"

/* Streams beyond this are told why they are refused, up to HTTP2_SESSION_STREAMS_MAX. */
#define SERVED_STREAMS_MAX 512

static void on_stream(void *owner, struct transport *transport)
{
    struct connection *parent = owner;
    struct connection *stream = connection_new(parent->proxy, parent->from);
    stream->guest = transport;
    transport->on_change = connection_advance;
    transport->owner = stream;
    stream->bound = parent->bound;
    stream->decrypted = parent->decrypted;
    pool_share(parent, stream);
    connection_reset(stream);

    if (parent->deferred.kind) {
        stream->deferred.kind = parent->deferred.kind;
        stream->deferred.message = xstrdup(parent->deferred.message);
        http2_drain(parent->http2); /* a later request must get a new verdict */
    } else if (parent->proxy->http2_usage.guest_streams > SERVED_STREAMS_MAX) {
        /* The head is read only to learn the form that the refusal should have. */
        http2_read_head(transport, &stream->exchange.request, &(struct error){0});
        connection_refuse(stream, REFUSAL_BUSY, "The session has %d HTTP/2 streams open.",
                          SERVED_STREAMS_MAX);
    }
}

static void on_end(void *owner, const char *problem)
{
    struct connection *connection = owner;
    if (problem)
        connection_report(connection, "egress.denied",
                          json_pack("{so sn}", "message",
                                    json_sprintf("An HTTP/2 connection to %s was closed: %s.",
                                                 connection->bound.host.name, problem),
                                    "rule"));
    connection_enter(connection, CONNECTION_LINGERING);
    connection_advance(connection);
}

void multiplex_start(struct connection *connection)
{
    static const struct http2_ops OPS = {.on_stream = on_stream, .on_end = on_end};
    struct proxy *proxy = connection->proxy;
    connection_close_upstream(connection);
    connection->http2 =
        http2_start(proxy->loop, connection->guest, &proxy->http2_usage, &OPS, connection);
    connection_enter(connection, CONNECTION_MULTIPLEXING);
}

/* Unless this ends the stream, it is reset when the connection is freed. */
void multiplex_send_refusal(struct connection *connection, enum refusal_kind kind,
                            const char *message, enum refusal_body form)
{
    const struct exchange *exchange = &connection->exchange;
    CLEANUP(http_message_free) struct http_message reply = {0};
    AUTO_BUFFER struct buffer text = {0};
    if (exchange->replying) {
        grpc_add_status(&reply, kind, message);
        if (grpc_is_native(&exchange->response) && exchange->reply_framing != HTTP_FRAMING_LENGTH)
            http2_write_end(connection->guest, &reply);
        return;
    }

    refusal_write(&text, kind, message, form);
    http_message_expect(&reply, "GET");
    if (http_message_read_head(&reply, &text, &(struct error){0}) != PARSE_DONE)
        return;
    http_message_strip_hops(&reply);
    if (grpc_is_native(&exchange->request)) {
        reply.status = HTTP_STATUS_OK;
        http_message_remove(&reply, "Content-Type");
        http_message_add(&reply, "Content-Type", "application/grpc");
        grpc_add_status(&reply, kind, message);
        return http2_write_response(connection->guest, &reply, HTTP_FRAMING_NONE, true);
    }
    http_message_add(&reply, "X-Deskbox-Reason", text_trim(reply.reason, " "));
    http2_write_response(connection->guest, &reply, HTTP_FRAMING_LENGTH, text.length == 0);
    transport_drain(connection->guest, &text);
    transport_end(connection->guest);
}
