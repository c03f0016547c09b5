/* A reply on its way from a site to the guest, or to the quarantine. */
#include "server/worker/egress/connection.h"

#include "common/text.h"
#include "server/worker/egress/http_io.h"
#include "server/worker/egress/sniff.h"

static void fail(struct connection *connection, const char *reason)
{
    connection_refuse(
        connection, REFUSAL_UNREACHABLE, "The reply from %s%s is unusable: %s.",
        endpoint_format(&connection->exchange.attempt.to, 0).text,
        connection->upstream.speaks_to_gateway ? ", or from the upstream HTTP proxy," : "", reason);
}

/* Whether a client that had the site's old connection to itself would send the request again. */
static bool client_would_retry(const struct connection *connection)
{
    const char *method = connection->exchange.request.method;
    return text_equal(method, "GET") || text_equal(method, "HEAD") ||
           (connection->from == EGRESS_FROM_BROWSER && !connection->upstream.transport->http2);
}

/* The site closed its connection or reset its stream before the reply was whole. The proxy sends no
 * request twice, so it tells the client in the way that lets it decide. */
static void on_site_lost(struct connection *connection)
{
    const struct transport *site = connection->upstream.transport;
    struct transport *guest = connection->guest;
    uint32_t code = http2_reset_code(site);
    bool was_stale = connection->upstream.used && !connection->exchange.response.head_done &&
                     (!code || code == NGHTTP2_REFUSED_STREAM);
    if (guest->http2 &&
        (code == NGHTTP2_REFUSED_STREAM || (was_stale && client_would_retry(connection)))) {
        http2_reset(guest, NGHTTP2_REFUSED_STREAM);
        return connection_enter(connection, CONNECTION_CLOSED);
    }
    if (was_stale && !guest->http2)
        return connection_enter(connection, CONNECTION_CLOSED);

    if (guest->http2 && code && (connection->exchange.replying || code != NGHTTP2_PROTOCOL_ERROR))
        http2_reset(guest, code);
    if (code != NGHTTP2_HTTP_1_1_REQUIRED)
        return fail(connection,
                    site->failed ? site->error.message : "the site closed the connection");
    pool_require_http1(connection);
    fail(connection, "it requires HTTP/1.1, which the next request will use");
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
    http_message_strip_hops(response);
    http_message_remove(response, "X-Deskbox-Error");
    http_io_write_response(connection->guest, response, exchange->reply_framing,
                           !guest_keeps_alive(exchange) && !response->is_websocket);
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

static enum http_framing choose_framing(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    bool may_chunk = !exchange->response.done && exchange->request.is_http11;
    /* HTTP/2 can give both a length and trailers, and HTTP/1.1 only one of them. */
    bool wants_chunks = connection->upstream.transport->http2 && !connection->guest->http2 &&
                        exchange->request.accepts_trailers;
    if (exchange->response.framing == HTTP_FRAMING_LENGTH && !(may_chunk && wants_chunks))
        return HTTP_FRAMING_LENGTH;
    return may_chunk ? HTTP_FRAMING_CHUNKED : HTTP_FRAMING_NONE;
}

/* A stream's first bytes may take a long time, or wait for the client to see the head. */
static bool is_stream(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    return http_message_is(&exchange->response, "Content-Type", "text/event-stream") ||
           grpc_has_messages(&exchange->response) ||
           (connection->guest->http2 && !exchange->request.done);
}

static void on_head(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    const struct http_message *response = &exchange->response;
    masking_pass_head(connection);
    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return switch_protocols(connection);
    /* In HTTP/2, such a status would tell the client that its WebSocket is open. */
    if (connection->guest->http2 && exchange->request.is_websocket && response->status / 100 == 2)
        return fail(connection, "it does not open the WebSocket that was asked for");
    if (response->status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED)
        return fail(connection, "an upstream proxy wants other credentials");
    if (!response->done && is_compressed(response) && !scrubber_is_empty(&exchange->scrubber))
        return fail(connection,
                    "it is compressed though it was asked not to be, and could hide a secret");

    exchange->reply_framing = choose_framing(connection);
    exchange->sniffed = response->done || !exchange->inspected || exchange->verdict.releases ||
                        policy_releases_all_downloads(connection->proxy->policy);
    if ((exchange->sniffed && !exchange->reply_is_file) || is_stream(connection))
        send_head(connection);
}

/* Skips 1xx responses, and returns true once the final head is read and the body can follow. */
static bool read_head(struct connection *connection)
{
    struct http_message *response = &connection->exchange.response;
    struct transport *site = connection->upstream.transport;
    struct error err;
    enum parse_status status;
    while ((status = http_io_read_head(site, response, &err)) == PARSE_DONE &&
           response->status / 100 == 1 && response->status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        http_message_expect(response, connection->exchange.request.method);

    if (status == PARSE_DONE)
        on_head(connection);
    else if (status == PARSE_ERROR)
        fail(connection, err.message);
    else if (site->ended)
        on_site_lost(connection);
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
    http_io_write_body(connection->guest, exchange->reply_framing, &exchange->pending, last,
                       exchange->response.trailers);
    buffer_clear(&exchange->pending);
    if (!last)
        return;

    connection->upstream.used = true;
    if (!exchange->response.keep_alive)
        connection_close_upstream(connection);
    if (connection->guest->http2 && exchange->request.done)
        pool_keep(connection);
    if (connection->guest->http2)
        connection_enter(connection, CONNECTION_CLOSED);
    else if (guest_keeps_alive(exchange))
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
    enum parse_status status = http_io_read_body(site, &exchange->response, &piece, &err);
    bool last = status == PARSE_DONE;
    if (status == PARSE_ERROR)
        return fail(connection, err.message);
    if (!last && site->failed)
        return on_site_lost(connection);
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
