/* A reply on its way from a site to the guest, or to the quarantine. */
#include "server/worker/egress/connection.h"

#include "common/text.h"
#include "server/worker/egress/sniff.h"

static void fail(struct connection *connection, const char *reason)
{
    connection_refuse(
        connection, REFUSAL_UNREACHABLE, "The reply from %s%s is unusable: %s.",
        endpoint_format(&connection->exchange.attempt.to, 0).text,
        connection->upstream.speaks_to_gateway ? ", or from the upstream HTTP proxy," : "", reason);
}

static bool is_compressed(const struct http_message *response)
{
    return http_message_count(response, "Content-Encoding") >
           http_message_is(response, "Content-Encoding", "identity");
}

static bool guest_keeps_alive(const struct exchange *exchange)
{
    return exchange->request.keep_alive && exchange->request.done;
}

static void send_head(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    struct http_message *response = &exchange->response;
    AUTO_BUFFER struct buffer head = {0};
    http_message_strip_hops(response);
    http_message_remove(response, "X-Deskbox-Error");
    buffer_printf(&head, "HTTP/1.1 %03u %s\r\n", response->status,
                  response->reason ? response->reason : "");
    http_message_write_headers(response, exchange->reply_framing, &head);
    if (!guest_keeps_alive(exchange) && !response->is_websocket)
        buffer_append_text(&head, "Connection: close\r\n");
    buffer_append_text(&head, "\r\n");
    transport_drain(connection->guest, &head);
    exchange->replying = true;
}

static void switch_protocols(struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    if (!exchange->request.is_websocket || !exchange->response.is_websocket ||
        !exchange->request.done)
        return fail(connection, "it switches to a protocol that was not asked for");
    if (!scrubber_is_empty(&exchange->scrubber) &&
        http_message_get(&exchange->response, "Sec-WebSocket-Extensions"))
        return fail(connection, "it uses a WebSocket extension, which could hide a secret");
    send_head(connection);
    connection_enter(connection, CONNECTION_RELAYING);
}

static void on_head(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    const struct http_message *response = &exchange->response;
    masking_pass_head(connection);
    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return switch_protocols(connection);
    if (response->status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED)
        return fail(connection, "an upstream proxy wants other credentials");
    if (!response->done && is_compressed(response) && !scrubber_is_empty(&exchange->scrubber))
        return fail(connection,
                    "it is compressed though it was asked not to be, and could hide a secret");

    if (response->framing == HTTP_FRAMING_LENGTH)
        exchange->reply_framing = HTTP_FRAMING_LENGTH;
    else if (!response->done && exchange->request.is_http11)
        exchange->reply_framing = HTTP_FRAMING_CHUNKED;
    exchange->sniffed = response->done || !exchange->inspected || exchange->verdict.releases ||
                        policy_releases_all_downloads(connection->proxy->policy);
    /* Do not hold back an event stream's head: its first event may take a long time. */
    if ((exchange->sniffed && !exchange->reply_is_file) ||
        http_message_is(response, "Content-Type", "text/event-stream"))
        send_head(connection);
}

/* Skips 1xx responses, and returns true once the final head is read and the body can follow. */
static bool read_head(struct connection *connection)
{
    struct http_message *response = &connection->exchange.response;
    struct transport *site = connection->upstream.transport;
    struct error err;
    enum parse_status status;
    while ((status = http_message_read_head(response, &site->input, &err)) == PARSE_DONE &&
           response->status / 100 == 1 && response->status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        http_message_expect(response, connection->exchange.request.method);

    if (status == PARSE_DONE)
        on_head(connection);
    else if (status == PARSE_ERROR)
        fail(connection, err.message);
    else if (site->ended && connection->upstream.used)
        connection_enter(connection, CONNECTION_CLOSED); /* the client decides whether to retry */
    else if (site->ended)
        fail(connection, site->failed ? site->error.message : "the site closed the connection");
    return status == PARSE_DONE && connection->state == CONNECTION_FORWARDING;
}

/* Files that the browser saves reach the quarantine through its spool, and it never executes a
 * shell script. So of its replies, only programs are diverted here. */
static bool belongs_in_quarantine(const struct connection *connection, enum sniff kind)
{
    const struct http_message *response = &connection->exchange.response;
    return kind == SNIFF_PROGRAM ||
           (connection->from == EGRESS_FROM_SHELL &&
            (kind == SNIFF_SCRIPT || is_compressed(response) ||
             http_message_is(response, "Content-Disposition", "attachment")));
}

static json_t *lossy_or_null(const char *text)
{
    return text ? json_lossy_text(text) : json_null();
}

static bool start_diverting(struct connection *connection, struct error *err)
{
    struct exchange *exchange = &connection->exchange;
    AUTO_FREE char *name =
        sniff_file_name(http_message_get(&exchange->response, "Content-Disposition"));
    json_auto_t *details = connection_describe(
        connection,
        json_pack("{so so}", "name", lossy_or_null(name), "declared_type",
                  lossy_or_null(http_message_get(&exchange->response, "Content-Type"))));
    exchange->diverted = connection->proxy->ops->divert(connection->proxy->owner, details, err);
    return exchange->diverted;
}

static void divert(struct connection *connection, bool last)
{
    struct exchange *exchange = &connection->exchange;
    const struct proxy *proxy = connection->proxy;
    struct error err;
    if ((!exchange->diverted && !start_diverting(connection, &err)) ||
        (exchange->pending.length > 0 &&
         !proxy->ops->divert_write(proxy->owner, exchange->diverted, exchange->pending.data,
                                   exchange->pending.length, &err)))
        return connection_refuse(connection, REFUSAL_DENIED, "The file cannot be quarantined: %s.",
                                 err.message);
    buffer_clear(&exchange->pending);
    if (!last)
        return;
    proxy->ops->divert_end(proxy->owner, STEAL(exchange->diverted), true);
    connection_send_refusal(
        connection, REFUSAL_QUARANTINED,
        "The reply is a program or an attachment, so it went to the quarantine.");
}

static void deliver(struct connection *connection, bool last)
{
    struct exchange *exchange = &connection->exchange;
    if (!exchange->replying)
        send_head(connection);
    AUTO_BUFFER struct buffer framed = {0};
    http_message_write_body(exchange->reply_framing, &exchange->pending, last, &framed);
    buffer_clear(&exchange->pending);
    transport_drain(connection->guest, &framed);
    if (!last)
        return;

    connection->upstream.used = true;
    if (!exchange->response.keep_alive)
        connection_close_upstream(connection);
    if (guest_keeps_alive(exchange))
        connection_reset(connection);
    else
        connection_enter(connection, CONNECTION_LINGERING);
}

void inbound_forward(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    struct transport *site = connection->upstream.transport;
    if (transport_congested(connection->guest) ||
        (!exchange->response.head_done && !read_head(connection)))
        return;

    AUTO_BUFFER struct buffer piece = {0};
    struct error err;
    enum parse_status status = http_message_read_body(&exchange->response, &site->input,
                                                      site->ended && !site->failed, &piece, &err);
    bool last = status == PARSE_DONE;
    if (status == PARSE_ERROR || (!last && site->failed))
        return fail(connection, status == PARSE_ERROR ? err.message : site->error.message);
    if (!masking_pass(connection, &piece, last))
        return;
    buffer_append(&exchange->pending, piece.data, piece.length);

    /* Hold a file's head until some of its body has passed, so that a refusal can still say why. */
    if (exchange->reply_is_file && !exchange->replying && !exchange->pending.length && !last)
        return;
    if (!exchange->sniffed) {
        enum sniff kind = sniff_body(exchange->pending.data, exchange->pending.length, last);
        if (kind == SNIFF_UNDECIDED)
            return;
        exchange->sniffed = true;
        if (belongs_in_quarantine(connection, kind))
            return divert(connection, last);
    }
    (exchange->diverted ? divert : deliver)(connection, last);
}
