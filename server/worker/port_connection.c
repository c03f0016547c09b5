#include "server/worker/port_connection.h"

#include "common/text.h"
#include "server/worker/control.h"
#include "server/worker/egress/http_message.h"
#include "server/worker/events.h"
#include "server/worker/gate.h"
#include "server/worker/hosts.h"
#include "server/worker/sleep.h"

/* For each role. All roles together stay under what a link allows. */
#define CONNECTIONS_MAX 256
/* Shorter than servers keep a connection, so that none closes it as a request sets out. */
#define IDLE_MS 1000

/* A connection to the guest's server, kept for the next request. */
struct idle {
    struct port_connections *connections;
    uint16_t number;
    struct stream *guest;
    struct timer timer;
    TAILQ_ENTRY(idle) in_connections;
};

struct connection {
    struct port_connections *connections;
    struct port *port;
    enum role role;
    int64_t seq; /* of its `port.request` */
    struct stream *client, *guest;
    struct sleep_hold hold;
    bool connected, client_ended, guest_ended;
    bool is_tunnel; /* bytes pass as they are: TCP, or a WebSocket that the guest has accepted */
    uint64_t bytes_in, bytes_out;

    /* What the client has sent, until the guest is connected; or, while the request may have to be
     * repeated, until the reply begins. */
    struct buffer kept;
    bool repeatable, may_repeat, wants_websocket, request_sent, replied;
    char *method;
    struct buffer input;
    struct http_message reply;
    TAILQ_ENTRY(connection) in_connections;
};

struct port_connections {
    struct worker *worker;
    TAILQ_HEAD(, connection) all;
    TAILQ_HEAD(, idle) idle; /* newest first; never more than were in use at once */
};

struct port_connections *port_connections_new(struct worker *worker)
{
    struct port_connections *connections = NEW(struct port_connections);
    connections->worker = worker;
    TAILQ_INIT(&connections->all);
    TAILQ_INIT(&connections->idle);
    return connections;
}

/* Idle connections */

static void idle_free(void *owner)
{
    struct idle *idle = owner;
    stream_fail(idle->guest, ERROR(ERROR_CANCELLED, "it is no longer needed"));
    TAILQ_REMOVE(&idle->connections->idle, idle, in_connections);
    timer_free(&idle->timer);
    free(idle);
}

static void on_idle_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    idle_free(owner);
}

static void on_idle_close(void *owner, json_t *result, const struct error *err)
{
    ((struct idle *)owner)->guest = NULL;
    idle_free(owner);
}

static void idle_keep(struct port_connections *connections, uint16_t number, struct stream *guest)
{
    static const struct stream_ops OPS = {
        .on_data = on_idle_data, .on_end = idle_free, .on_close = on_idle_close};
    struct idle *idle = NEW(struct idle);
    *idle = (struct idle){connections, number, guest};
    stream_accept(guest, &OPS, idle);
    stream_resume(guest);
    timer_init(&idle->timer, connections->worker->loop, idle_free, idle);
    timer_start(&idle->timer, IDLE_MS);
    TAILQ_INSERT_HEAD(&connections->idle, idle, in_connections);
}

static struct stream *idle_take(struct port_connections *connections, uint16_t number)
{
    struct idle *idle;
    TAILQ_FOREACH(idle, &connections->idle, in_connections)
        if (idle->number == number) {
            struct stream *guest = STEAL(idle->guest);
            idle_free(idle);
            return guest;
        }
    return NULL;
}

/* The end */

static json_t *event_about(const struct port *port)
{
    return json_pack("{ss si}", "id", port->id, "port", port->number);
}

/* `err` is NULL if it came to its proper end. */
static void connection_free(struct connection *connection, const struct error *err)
{
    struct worker *worker = connection->connections->worker;
    if (err)
        stream_fail(connection->client, err);
    else
        stream_close(connection->client, NULL);
    if (!err && connection->is_tunnel)
        stream_close(connection->guest, NULL);
    else
        stream_fail(connection->guest, ERROR(ERROR_CANCELLED, "the request is over"));

    json_t *data = event_about(connection->port);
    json_object_update_new(
        data,
        json_pack("{sI sI sI so* so*}", "request", (json_int_t)connection->seq, "bytes_in",
                  (json_int_t)connection->bytes_in, "bytes_out", (json_int_t)connection->bytes_out,
                  "status", connection->replied ? json_integer(connection->reply.status) : NULL,
                  "message", err ? json_lossy_text(err->message) : NULL));
    events_note(worker->events, "port.finished", connection->port->maker, data);

    TAILQ_REMOVE(&connection->connections->all, connection, in_connections);
    sleep_release(&connection->hold);
    buffer_free(&connection->kept);
    buffer_free(&connection->input);
    http_message_free(&connection->reply);
    free(connection->method);
    free(connection);
}

static void on_flow(void *owner)
{
    struct connection *connection = owner;
    bool guest_takes = connection->connected && !stream_congested(connection->guest);
    (guest_takes ? stream_resume : stream_pause)(connection->client);
    if (connection->guest)
        (stream_congested(connection->client) ? stream_pause : stream_resume)(connection->guest);
}

/* From the guest */

static void pass_on(struct connection *connection, const void *data, size_t size)
{
    connection->bytes_out += size;
    stream_write(connection->client, data, size);
}

static void send_head(struct connection *connection)
{
    struct http_message *reply = &connection->reply;
    AUTO_BUFFER struct buffer head = {0};
    port_note_answer(connection->port);
    http_message_strip_hops(reply);
    buffer_printf(&head, "%u\r\n", reply->status);
    http_message_write_headers(
        reply, reply->framing == HTTP_FRAMING_LENGTH ? HTTP_FRAMING_LENGTH : HTTP_FRAMING_NONE,
        &head);
    buffer_append_text(&head, "\r\n");
    stream_send(connection->client, head.data, head.length);
    connection->replied = true;
}

static enum parse_status read_head(struct connection *connection, struct error *err)
{
    struct http_message *reply = &connection->reply;
    enum parse_status status;
    while ((status = http_message_read_head(reply, &connection->input, err)) == PARSE_DONE &&
           reply->status < 200 && reply->status != 101)
        http_message_expect(reply, connection->method);
    if (status == PARSE_NEED_MORE && connection->guest_ended) {
        error_set(err, ERROR_GUEST_FAILED, "it closed the connection first");
        return PARSE_ERROR;
    }
    if (status != PARSE_DONE)
        return status;
    if (reply->status == 101 && !(connection->wants_websocket && reply->is_websocket)) {
        error_set(err, ERROR_GUEST_FAILED, "it switched to a protocol that nobody asked for");
        return PARSE_ERROR;
    }
    send_head(connection);
    connection->is_tunnel = reply->status == 101;
    return PARSE_DONE;
}

static void read_reply(struct connection *connection)
{
    struct error err;
    enum parse_status status = connection->replied ? PARSE_DONE : read_head(connection, &err);
    if (connection->is_tunnel) {
        pass_on(connection, connection->input.data, connection->input.length);
        buffer_free(&connection->input);
        status = PARSE_NEED_MORE;
    } else if (status == PARSE_DONE) {
        AUTO_BUFFER struct buffer body = {0};
        status = http_message_read_body(&connection->reply, &connection->input,
                                        connection->guest_ended, &body, &err);
        pass_on(connection, body.data, body.length);
    }

    if (status == PARSE_NEED_MORE) {
        on_flow(connection);
    } else if (status == PARSE_ERROR) {
        connection_free(connection, ERROR(ERROR_GUEST_FAILED,
                                          "the server on port %u gave no whole HTTP reply: %s",
                                          connection->port->number, err.message));
    } else {
        if (connection->reply.keep_alive && connection->request_sent && !connection->guest_ended &&
            connection->input.length == 0 && stream_queued(connection->guest) == 0)
            idle_keep(connection->connections, connection->port->number, STEAL(connection->guest));
        connection_free(connection, NULL);
    }
}

static void on_connected(struct connection *connection)
{
    connection->connected = true;
    stream_write(connection->guest, connection->kept.data, connection->kept.length);
    if (!connection->may_repeat)
        buffer_free(&connection->kept);
    if (connection->client_ended)
        stream_end(connection->guest);
    on_flow(connection);
}

static void on_guest_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct connection *connection = owner;
    connection->may_repeat = false;
    if (!connection->connected) {
        on_connected(connection);
    } else if (connection->is_tunnel) {
        pass_on(connection, data, size);
        on_flow(connection);
    } else {
        buffer_append(&connection->input, data, size);
        read_reply(connection);
    }
}

static void dial(struct connection *connection);

static void on_guest_end(void *owner)
{
    struct connection *connection = owner;
    if (connection->may_repeat) {
        stream_fail(connection->guest, ERROR(ERROR_CANCELLED, "the server has closed it"));
        dial(connection);
        return;
    }
    connection->guest_ended = true;
    if (connection->is_tunnel)
        stream_end(connection->client);
    else
        read_reply(connection);
}

static void on_guest_close(void *owner, json_t *result, const struct error *err)
{
    struct connection *connection = owner;
    connection->guest = NULL;
    if (connection->may_repeat && !err)
        dial(connection);
    else if (err || (connection->is_tunnel && connection->guest_ended))
        connection_free(connection, err);
    else
        connection_free(connection,
                        ERROR(ERROR_GUEST_FAILED, "the server on port %u reset the connection",
                              connection->port->number));
}

static const struct stream_ops GUEST_OPS = {.on_data = on_guest_data,
                                            .on_end = on_guest_end,
                                            .on_drain = on_flow,
                                            .on_close = on_guest_close,
                                            .bulk = true};

static void dial(struct connection *connection)
{
    /* An image's program for a port may well give a shell. */
    bool start =
        !connection->port->by_host && policy_allows_shell(connection->connections->worker->policy);
    json_t *head =
        json_pack("{ss si sb}", "op", "connect", "port", connection->port->number, "start", start);
    connection->connected = connection->may_repeat = false;
    connection->guest =
        stream_open(connection->connections->worker->guest, head, &GUEST_OPS, connection);
}

static void on_awake(void *owner, const struct error *err)
{
    struct connection *connection = owner;
    if (err) {
        connection_free(connection, err);
        return;
    }
    if (!connection->is_tunnel)
        connection->guest = idle_take(connection->connections, connection->port->number);
    if (!connection->guest) {
        dial(connection);
        return;
    }
    stream_accept(connection->guest, &GUEST_OPS, connection);
    connection->may_repeat = connection->repeatable;
    on_connected(connection);
}

/* From the client */

static void on_client_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct connection *connection = owner;
    connection->bytes_in += size;
    connection->request_sent |= last;
    if (!connection->connected || connection->may_repeat)
        buffer_append(&connection->kept, data, size);
    if (connection->connected)
        stream_write(connection->guest, data, size);
    worker_touch(connection->connections->worker);
    on_flow(connection);
}

static void on_client_end(void *owner)
{
    struct connection *connection = owner;
    connection->client_ended = true;
    if (connection->connected)
        stream_end(connection->guest);
}

static void on_client_close(void *owner, json_t *result, const struct error *err)
{
    struct connection *connection = owner;
    connection->client = NULL;
    connection_free(connection, err);
}

static bool have_room(const struct port_connections *connections, enum role role, struct error *err)
{
    size_t count = 0;
    const struct connection *connection;
    TAILQ_FOREACH(connection, &connections->all, in_connections)
        count += connection->role == role;
    return count < CONNECTIONS_MAX ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%d requests and connections are open on this session's ports; close one",
                     CONNECTIONS_MAX);
}

static json_t *request_event(struct worker *worker, const struct port *port, const json_t *request)
{
    json_t *data = event_about(port);
    json_object_set(data, "method", json_object_get(request, "method"));
    if (!control_private(worker->control))
        json_object_set(data, "path", json_object_get(request, "path"));
    if (json_get_boolean(request, "websocket", false))
        json_object_set_new(data, "websocket", json_true());
    return data;
}

void port_connection_accept(struct port_connections *connections, struct port *port,
                            struct stream *stream, const json_t *request)
{
    static const struct stream_ops OPS = {.on_data = on_client_data,
                                          .on_end = on_client_end,
                                          .on_drain = on_flow,
                                          .on_close = on_client_close,
                                          .bulk = true};
    struct worker *worker = connections->worker;
    enum role role = token_from_actor(port->maker).role;
    struct error err;
    if (!have_room(connections, role, &err) ||
        (port->by_host && !hosts_allow_visitor(worker, &err)) ||
        !gate_pass(worker, &PORT_CONNECTION, port->maker, "port.request",
                   request_event(worker, port, request), &err)) {
        json_t *data = event_about(port);
        json_object_set_new(data, "message", json_lossy_text(err.message));
        events_note(worker->events, "port.denied", port->maker, data);
        stream_fail(stream, &err);
        return;
    }
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){
        connections,
        port,
        role,
        events_seq(worker->events),
        stream,
        .is_tunnel = !request,
        .repeatable = json_get_boolean(request, "repeatable", false),
        .wants_websocket = json_get_boolean(request, "websocket", false),
        .method = xstrdup(json_get_string(request, "method", "")),
    };
    http_message_expect(&connection->reply, connection->method);
    TAILQ_INSERT_TAIL(&connections->all, connection, in_connections);
    stream_accept(stream, &OPS, connection);
    worker_touch(worker);
    if (sleep_hold(worker, &connection->hold, port->maker, on_awake, connection))
        on_awake(connection, NULL);
}

void port_connections_close(struct port_connections *connections, const struct port *port,
                            const struct error *why)
{
    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &connections->all, in_connections)
        if (!port || connection->port == port)
            connection_free(connection, why);
}

void port_connections_check(struct port_connections *connections)
{
    struct idle *idle;
    TAILQ_FOREACH_SAFE(idle, &connections->idle, in_connections)
        idle_free(idle);
    struct error err;
    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &connections->all, in_connections) {
        struct token maker = token_from_actor(connection->port->maker);
        if ((connection->port->by_host && !hosts_allow_visitor(connections->worker, &err)) ||
            !gate_allows(connections->worker, &PORT_CONNECTION, PORT_CONNECTION.flags, &maker,
                         &err))
            connection_free(connection, &err);
    }
}
