/* A request on its way from the guest to a site. */
#include "server/worker/egress/connection.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/percent.h"
#include "common/text.h"
#include "server/worker/egress/alpn.h"
#include "server/worker/egress/gateway.h"
#include "server/worker/egress/http2_message.h"
#include "server/worker/egress/http_io.h"
#include "server/worker/egress/override.h"

/* How much of a body is held when it only needs searching. The rest is searched as it streams. */
#define SEARCHED_BODY_MAX MIB
#define HOLD_MS 120000
/* A client that streams its request may wait for the reply before it sends the rest. */
#define STREAM_SEARCH_MS 50
#define GRPC_HOLD_MS 10000

static bool read_connect(struct connection *connection, struct error *err)
{
    const struct http_message *request = &connection->exchange.request;
    struct endpoint to;
    if (connection->bound.port)
        return error_set(err, ERROR_BAD_REQUEST, "CONNECT cannot be nested");
    if (!endpoint_parse(request->target, strlen(request->target), HOST_FROM_WIRE, 0, &to, err))
        return false;
    connection->exchange.attempt.to = to;
    return true;
}

/* Resolves dot segments, so that the site sees the same path that the policy checked. */
static char *target_for(const char *rest, const struct path *path)
{
    AUTO_BUFFER struct buffer target = {0};
    if (path->had_dot_segments) {
        percent_encode(&target, path->plain, PATH_PUNCTUATION);
        rest += strcspn(rest, "?#");
    } else if (rest[0] != '/') {
        buffer_put_u8(&target, '/');
    }
    buffer_append(&target, rest, strcspn(rest, "#"));
    return xstrdup(buffer_text(&target));
}

static bool read_request(struct connection *connection, struct error *err)
{
    struct exchange *exchange = &connection->exchange;
    const char *target = exchange->request.target;
    struct url url = {connection->decrypted, connection->bound, target};
    exchange->attempt.method = exchange->request.method;
    if (target[0] == '/' && !connection->bound.port)
        return error_set(err, ERROR_BAD_REQUEST, "this is a proxy, so give it a whole URL");
    if (http_message_count(&exchange->request, "Host") > 1)
        return error_set(err, ERROR_BAD_REQUEST, "there are two Host headers");
    if (strchr(target, '\t'))
        return error_set(err, ERROR_BAD_REQUEST, "the URL holds a tab");
    if ((target[0] != '/' && !url_parse(target, HOST_FROM_WIRE, &url, err)) ||
        !path_parse(url.rest, &exchange->attempt.path, err))
        return false;

    exchange->attempt.to = url.endpoint;
    exchange->secure = url.secure;
    exchange->target = target_for(url.rest, &exchange->attempt.path);
    exchange->expects_continue = http_message_is(&exchange->request, "Expect", "100-continue");
    return override_read_headers(exchange, err);
}

/* Inside a CONNECT, both the URL and the Host header must name what the CONNECT did. */
static bool stays_in_tunnel(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    const char *host = http_message_get(&exchange->request, "Host");
    struct endpoint named = connection->bound;
    return (!host || endpoint_parse(host, strlen(host), HOST_FROM_WIRE, connection->bound.port,
                                    &named, &(struct error){0})) &&
           endpoint_equal(&named, &connection->bound) &&
           endpoint_equal(&exchange->attempt.to, &connection->bound);
}

static void on_head(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    bool connect = text_equal(exchange->request.method, "CONNECT");
    struct error err;
    if (!(connect ? read_connect : read_request)(connection, &err))
        connection_refuse(connection, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
    else if (connection->deferred.kind)
        connection_send_refusal(connection, connection->deferred.kind,
                                connection->deferred.message);
    else if (connection->bound.port && !stays_in_tunnel(connection))
        connection_refuse(connection, REFUSAL_DENIED,
                          "The tunnel is to %s, but a request names another host.",
                          endpoint_format(&connection->bound, 0).text);
    else if (text_equal(exchange->request.method, "TRACE") ||
             text_equal(exchange->method_override, "TRACE"))
        connection_refuse(connection, REFUSAL_DENIED,
                          "TRACE is never sent, because it echoes secrets.");
    else
        connection_enter(connection, CONNECTION_DECIDING);
}

void outbound_read_head(struct connection *connection)
{
    struct transport *guest = connection->guest;
    const struct transport *site = connection->upstream.transport;
    if (site && (site->ended || site->input.length > 0))
        connection_close_upstream(connection);
    if (transport_congested(guest))
        return;

    struct error err;
    enum parse_status status =
        connection->bound.port && !guest->http2 ? alpn_find_preface(&guest->input) : PARSE_ERROR;
    if (status == PARSE_DONE)
        return multiplex_start(connection);
    if (status == PARSE_ERROR)
        status = http_io_read_head(guest, &connection->exchange.request, &err);
    if (status == PARSE_DONE)
        on_head(connection);
    else if (status == PARSE_ERROR)
        connection_refuse(connection, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
    else if (guest->ended)
        connection_enter(connection, CONNECTION_CLOSED);
}

/* Appends the body bytes that have arrived. False if the connection was closed or refused. */
static bool read_body(struct connection *connection, struct buffer *out)
{
    struct exchange *exchange = &connection->exchange;
    struct transport *guest = connection->guest;
    if (exchange->expects_continue)
        http_io_write_continue(guest);
    exchange->expects_continue = false;

    struct error err;
    if (http_io_read_body(guest, &exchange->request, out, &err) != PARSE_ERROR)
        return true;
    if (guest->ended)
        connection_enter(connection, CONNECTION_CLOSED);
    else
        connection_refuse(connection, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
    return false;
}

void outbound_hold(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    bool needed = admission_needs_body(connection);
    bool too_large = needed && exchange->request.length > HELD_BODY_MAX;
    AUTO_BUFFER struct buffer piece = {0};
    if (!too_large && !read_body(connection, &piece))
        return;
    if (connection->proxy->held_bytes + piece.length > HELD_BODIES_MAX)
        return connection_refuse(connection, REFUSAL_BUSY,
                                 "Requests of 32 MiB in all are waiting already.");
    if (too_large ||
        !buffer_append_within(&exchange->body, piece.data, piece.length, HELD_BODY_MAX))
        return connection_refuse(
            connection, REFUSAL_TOO_LARGE,
            "A request that needs approval or a secret may carry 8 MiB at most.");
    connection->proxy->held_bytes += piece.length;
    bool enough = !needed && (exchange->body.length >= SEARCHED_BODY_MAX ||
                              connection->proxy->held_bytes >= HELD_BODIES_MAX / 2);
    exchange->body_state = exchange->request.done ? BODY_HELD : BODY_BEGUN;
    if (exchange->request.done || enough)
        connection_enter(connection, CONNECTION_DECIDING);
}

static bool may_be_duplex(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    return exchange->request.framing == HTTP_FRAMING_CHUNKED &&
           (connection->guest->http2 || grpc_has_messages(&exchange->request)) &&
           !admission_needs_body(connection) &&
           !override_needs_body(exchange, connection->proxy->policy);
}

unsigned outbound_hold_ms(const struct connection *connection)
{
    return may_be_duplex(connection)                       ? STREAM_SEARCH_MS
           : grpc_is_native(&connection->exchange.request) ? GRPC_HOLD_MS
                                                           : HOLD_MS;
}

void outbound_stop_holding(struct connection *connection)
{
    if (may_be_duplex(connection))
        return connection_enter(connection, CONNECTION_DECIDING);
    connection_refuse(connection, REFUSAL_DENIED,
                      "A request that needs approval or a secret is read whole before it is sent, "
                      "and this one did not end within %u s.",
                      outbound_hold_ms(connection) / 1000);
}

/* Changes the request headers that could make the reply unsearchable. */
static void keep_reply_searchable(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    bool scrubbing = masking_applies(connection);
    if (scrubbing) {
        http_message_remove(&exchange->request, "Range");
        http_message_remove(&exchange->request, "Sec-WebSocket-Extensions");
        grpc_ask_for_identity(&exchange->request);
    }
    if (!scrubbing && !(exchange->inspected && connection->from == EGRESS_FROM_SHELL))
        return;
    http_message_remove(&exchange->request, "Accept-Encoding");
    http_message_add(&exchange->request, "Accept-Encoding", "identity");
}

static void write_head(struct connection *connection, bool last)
{
    const struct exchange *exchange = &connection->exchange;
    struct transport *site = connection->upstream.transport;
    struct endpoint_text host =
        endpoint_format(&exchange->attempt.to, url_usual_port(exchange->secure));
    if (site->http2)
        return http2_write_request(site, &exchange->request, exchange->secure, host.text,
                                   exchange->target, last);
    bool to_gateway = connection->upstream.speaks_to_gateway;
    AUTO_BUFFER struct buffer head = {0};
    buffer_printf(&head, "%s %s%s%s HTTP/1.1\r\nHost: %s\r\n", exchange->request.method,
                  to_gateway ? "http://" : "", to_gateway ? host.text : "", exchange->target,
                  host.text);
    if (to_gateway)
        gateway_write_authorization(connection->upstream.gateway, &head);
    http_message_write_headers(&exchange->request, exchange->request.framing, &head);
    buffer_append_text(&head, "\r\n");
    transport_drain(site, &head);
}

/* An HTTP/1.1 site gets no trailers: some mix them into the head, which has been judged. */
static void write_body(struct connection *connection, const struct buffer *piece)
{
    const struct http_message *request = &connection->exchange.request;
    struct transport *site = connection->upstream.transport;
    if (request->trailers)
        override_remove(request->trailers);
    http_io_write_body(site, request->framing, piece, request->done,
                       site->http2 ? request->trailers : NULL);
}

/* Puts the secrets in. False if the request is refused. */
static bool inject(struct connection *connection, struct buffer *body, json_t *used)
{
    struct exchange *exchange = &connection->exchange;
    const struct injector *injector = &connection->proxy->injector;
    struct injection injection = {&exchange->attempt, &exchange->request,  body,
                                  clock_wall_ms(),    &exchange->scrubber, used};
    if (!masking_applies(connection))
        return true;
    if (!masking_allows(connection, exchange->target, strlen(exchange->target), true) ||
        !masking_allows_body(connection, body))
        return false;

    exchange->scrubber.masks = &connection->proxy->masks;
    injector_add_values(injector, &exchange->attempt.to.host, &exchange->scrubber);
    if (connection->upstream.plan.mode == DIAL_HTTPS)
        injector_apply(injector, &injection);
    struct error err;
    if (injector_check_filled(injector, &injection, &err))
        return true;
    connection_refuse(
        connection, REFUSAL_DENIED,
        "%s %s://%s%.200s was not sent, so that the site counts no failed sign-in: %s.",
        exchange->request.method, exchange->secure ? "https" : "http",
        endpoint_format(&exchange->attempt.to, url_usual_port(exchange->secure)).text,
        exchange->attempt.path.plain, err.message);
    return false;
}

void outbound_send_head(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    struct http_message *request = &exchange->request;
    if (pool_adopt(connection))
        return;
    http_message_strip_hops(request);
    http_message_remove(request, "Host");
    http_message_remove(request, "Expect");
    keep_reply_searchable(connection);

    AUTO_BUFFER struct buffer body = {0};
    buffer_append(&body, exchange->body.data, exchange->body.length);
    connection_release_body(connection);
    json_auto_t *used = json_array();
    if (!inject(connection, &body, used))
        return;
    if (exchange->body_state == BODY_HELD) {
        request->framing = HTTP_FRAMING_LENGTH;
        request->length = body.length;
    }
    if (!connection_announce(connection, "egress.request",
                             json_pack("{ss sO*}", "rule", exchange->verdict.rule, "secrets",
                                       json_array_size(used) ? used : NULL)))
        return;

    write_head(connection, request->done && body.length == 0 && !request->trailers);
    write_body(connection, &body);
    http_message_expect(&exchange->response, request->method);
    connection_enter(connection, CONNECTION_FORWARDING);
}

void outbound_send_body(struct connection *connection)
{
    const struct http_message *request = &connection->exchange.request;
    AUTO_BUFFER struct buffer piece = {0};
    if (request->done || transport_congested(connection->upstream.transport) ||
        !read_body(connection, &piece) || !masking_allows_body(connection, &piece))
        return;
    write_body(connection, &piece);
}
