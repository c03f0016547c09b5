#include "server/worker/egress/connection.h"

#include "common/limits.h"
#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>

#define EVENT_URL_MAX 2048
#define REFUSAL_MESSAGE_SIZE (10 * KIB) /* with room for a person's note */
#define HALF_CLOSED_MS 60000

/* Timeouts by state. Waiting for a person, a dial or a slow site has no timeout here. */
static const unsigned STATE_LIMITS_MS[CONNECTION_CLOSED + 1] = {
    [CONNECTION_IDLE] = 120000,
    [CONNECTION_OPENING] = 30000,
    [CONNECTION_LINGERING] = 2000,
};

json_t *connection_describe(const struct connection *connection, json_t *extra)
{
    const struct exchange *exchange = &connection->exchange;
    const struct endpoint *to =
        exchange->attempt.to.port ? &exchange->attempt.to : &connection->bound;
    json_t *data = json_pack("{ss ss si}", "from", EGRESS_SOURCE_NAMES[connection->from], "host",
                             to->host.name, "port", to->port);
    if (exchange->target) {
        AUTO_FREE char *url =
            xasprintf("%s://%s%s", exchange->secure ? "https" : "http",
                      endpoint_format(to, url_usual_port(exchange->secure)).text, exchange->target);
        json_object_set_new(data, "method", json_string(exchange->request.method));
        json_object_set_new(data, "url", json_lossy(url, strlen(url)));
    }
    json_object_update_new(data, extra);
    scrubber_mask_json(&connection->proxy->scrubber, data);
    return data;
}

bool connection_report(const struct connection *connection, const char *type, json_t *extra)
{
    json_auto_t *data = connection_describe(connection, extra);
    const char *url = json_get_string(data, "url", "");
    if (connection->exchange.approved && connection->exchange.approval[0])
        json_object_set_new(data, "approval", json_string(connection->exchange.approval));
    if (strlen(url) > EVENT_URL_MAX)
        json_object_set_new(data, "url", json_lossy(url, EVENT_URL_MAX));
    return connection->proxy->ops->on_event(connection->proxy->owner, type, data);
}

bool connection_announce(struct connection *connection, const char *type, json_t *extra)
{
    if (connection_report(connection, type, extra))
        return true;
    connection_send_refusal(connection, REFUSAL_DENIED,
                            "the session's replay cannot be written, so nothing may leave");
    return false;
}

void upstream_close(struct proxy *proxy, enum egress_source from, struct upstream *open)
{
    struct upstream upstream = *open;
    *open = (struct upstream){0};
    if (!upstream.transport || upstream.transport->http2)
        return transport_free(upstream.transport);
    json_auto_t *data = json_pack("{ss ss si sI sI}", "from", EGRESS_SOURCE_NAMES[from], "host",
                                  upstream.plan.to.host.name, "port", upstream.plan.to.port, "sent",
                                  (json_int_t)upstream.transport->sent, "received",
                                  (json_int_t)upstream.transport->received);
    transport_free(upstream.transport);
    scrubber_mask_json(&proxy->scrubber, data);
    proxy->ops->on_event(proxy->owner, "egress.closed", data);
}

void connection_close_upstream(struct connection *connection)
{
    pool_leave(connection);
    dial_cancel(STEAL(connection->dial));
    upstream_close(connection->proxy, connection->from, &connection->upstream);
}

void connection_release_body(struct connection *connection)
{
    connection->proxy->held_bytes -= connection->exchange.body.length;
    buffer_free(&connection->exchange.body);
}

static void end_exchange(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    question_leave(connection);
    if (exchange->diverted)
        connection->proxy->ops->divert_end(connection->proxy->owner, exchange->diverted, false);
    connection_release_body(connection);
    http_message_free(&exchange->request);
    http_message_free(&exchange->response);
    path_free(&exchange->attempt.path);
    scrubber_free(&exchange->scrubber);
    json_decref(exchange->head_needles);
    connection->proxy->held_bytes -= exchange->compressed.length;
    buffer_free(&exchange->compressed);
    buffer_free(&exchange->pending);
    free(exchange->target);
    *exchange = (struct exchange){.attempt.from = connection->from};
}

void connection_enter(struct connection *connection, enum connection_state state)
{
    connection->state = state;
    if (state == CONNECTION_HOLDING)
        timer_start(&connection->timer, outbound_hold_ms(connection));
    else if (STATE_LIMITS_MS[state])
        timer_start(&connection->timer, STATE_LIMITS_MS[state]);
    else
        timer_stop(&connection->timer);

    if (state == CONNECTION_LINGERING || state == CONNECTION_CLOSED) {
        question_leave(connection);
        connection_close_upstream(connection);
        http2_close(STEAL(connection->http2));
        pool_release(connection);
    }
    if (state == CONNECTION_LINGERING)
        transport_end(connection->guest);
}

void connection_reset(struct connection *connection)
{
    end_exchange(connection);
    http_message_expect(&connection->exchange.request, NULL);
    connection_enter(connection, CONNECTION_IDLE);
}

void connection_send_refusal(struct connection *connection, enum refusal_kind kind,
                             const char *message)
{
    const struct exchange *exchange = &connection->exchange;
    bool browser = connection->from == EGRESS_FROM_BROWSER;
    enum refusal_body form = text_equal(exchange->request.method, "HEAD") ? REFUSAL_AS_HEAD
                             : browser                                    ? REFUSAL_AS_PAGE
                                                                          : REFUSAL_AS_TEXT;
    if (connection->guest->http2)
        multiplex_send_refusal(connection, kind, message, form);
    if (connection->guest->http2 || exchange->replying)
        return connection_enter(connection, CONNECTION_CLOSED);

    /* A browser does not show the reply to a refused CONNECT, so accept the tunnel and refuse the
     * request inside it. */
    if (browser && connection_is_tunnel(connection) && exchange->attempt.to.port &&
        kind != REFUSAL_BUSY) {
        connection->deferred.kind = kind;
        connection->deferred.message = xstrdup(message);
        question_leave(connection);
        connection_close_upstream(connection);
        return tunnel_accept(connection);
    }
    AUTO_BUFFER struct buffer response = {0};
    refusal_write(&response, kind, message, form);
    transport_drain(connection->guest, &response);
    connection_enter(connection, CONNECTION_LINGERING);
}

void connection_refuse(struct connection *connection, enum refusal_kind kind, const char *format,
                       ...)
{
    char message[REFUSAL_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_make_printable(message);

    const char *rule = connection->exchange.verdict.rule;
    connection_report(connection, kind == REFUSAL_UNREACHABLE ? "egress.failed" : "egress.denied",
                      json_pack("{ss ss?}", "message", message, "rule", rule[0] ? rule : NULL));
    connection_send_refusal(connection, kind, message);
}

static void destroy(struct connection *connection)
{
    end_exchange(connection);
    TAILQ_REMOVE(&connection->proxy->connections, connection, link);
    connection->proxy->connection_count -= !connection->guest->http2;
    transport_free(connection->guest);
    timer_free(&connection->timer);
    free(connection->deferred.message);
    free(connection);
}

static void step(struct connection *connection)
{
    struct transport *guest = connection->guest;
    /* In a tunnel, what the guest wrote before it closed must still reach the site. */
    if (guest->failed || (guest->write_closed && connection->state != CONNECTION_RELAYING))
        connection_enter(connection, CONNECTION_CLOSED);

    switch (connection->state) {
    case CONNECTION_IDLE:
        return outbound_read_head(connection);
    case CONNECTION_DECIDING:
        return admission_decide(connection);
    case CONNECTION_HOLDING:
        return outbound_hold(connection);
    case CONNECTION_OPENING:
        return tunnel_open(connection);
    case CONNECTION_RELAYING:
        return tunnel_relay(connection);
    case CONNECTION_FORWARDING:
        outbound_send_body(connection);
        if (connection->state == CONNECTION_FORWARDING)
            inbound_forward(connection);
        return;
    case CONNECTION_LINGERING:
        buffer_clear(&guest->input);
        /* fall through */
    case CONNECTION_ASKING: /* a request whose sender gave up must not be sent later */
        if (guest->ended)
            connection_enter(connection, CONNECTION_CLOSED);
        return;
    case CONNECTION_DIALLING:
    case CONNECTION_MULTIPLEXING:
    case CONNECTION_CLOSED:
        return;
    }
}

void connection_advance(void *owner)
{
    struct connection *connection = owner;
    enum connection_state before;
    do {
        before = connection->state;
        step(connection);
    } while (connection->state != before);
    if (connection->state == CONNECTION_CLOSED)
        return destroy(connection);

    transport_refresh(connection->guest);
    transport_refresh(connection->upstream.transport);
    /* A half-closed guest cannot be told from one that has gone, so give it a timeout. */
    if (connection->guest->ended && !STATE_LIMITS_MS[connection->state])
        timer_start(&connection->timer, HALF_CLOSED_MS);
}

static void on_expired(void *owner)
{
    struct connection *connection = owner;
    if (connection->state == CONNECTION_HOLDING)
        outbound_stop_holding(connection);
    else if (connection->state == CONNECTION_OPENING)
        tunnel_expire(connection);
    else
        connection_enter(connection, CONNECTION_CLOSED);
    connection_advance(connection);
}

/* Browsers keep idle connections open, so close one of those before refusing a new one. */
static bool close_an_idle_one(struct proxy *proxy)
{
    struct connection *connection;
    TAILQ_FOREACH(connection, &proxy->connections, link) {
        if (connection->state == CONNECTION_LINGERING ||
            (connection->http2 && connection->pool && http2_is_idle(connection->http2)) ||
            (connection->state == CONNECTION_IDLE &&
             (connection->upstream.used || connection->pool) &&
             connection->guest->input.length == 0)) {
            on_expired(connection);
            return true;
        }
    }
    return false;
}

struct connection *connection_new(struct proxy *proxy, enum egress_source from)
{
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){.proxy = proxy, .from = from};
    timer_init(&connection->timer, proxy->loop, on_expired, connection);
    TAILQ_INSERT_TAIL(&proxy->connections, connection, link);
    return connection;
}

struct connection *connection_start(struct proxy *proxy, struct stream *stream,
                                    enum egress_source from)
{
    bool full = false;
    while (!full && proxy->connection_count >= proxy->connection_limit)
        full = !close_an_idle_one(proxy);
    struct connection *connection = connection_new(proxy, from);
    connection->guest = transport_over_stream(stream, connection_advance, connection);
    proxy->connection_count++;
    connection_reset(connection);
    if (full)
        connection_refuse(connection, REFUSAL_BUSY,
                          "The session has %zu connections open (limit egress_connections).",
                          proxy->connection_limit);
    return connection;
}
