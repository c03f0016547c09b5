#include "server/worker/ports.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/events.h"
#include "server/worker/port_connection.h"
#include "server/worker/runs.h"
#include "server/worker/saved_state.h"

#define TTL_DEFAULT_S 3600
/* For each role, so that an agent cannot keep a person from opening one. */
#define PORTS_MAX 64

struct ports {
    struct worker *worker;
    TAILQ_HEAD(, port) all; /* newest first */
    struct port_connections *connections;
};

struct ports *ports_new(struct worker *worker)
{
    struct ports *ports = NEW(struct ports);
    *ports = (struct ports){worker, .connections = port_connections_new(worker)};
    TAILQ_INIT(&ports->all);
    return ports;
}

static const char *protocol_of(const struct port *port)
{
    return port->is_tcp ? "tcp" : "http";
}

static json_t *port_describe(const struct port *port)
{
    return json_pack("{ss si ss sO? sO? so so}", "id", port->id, "port", port->number, "protocol",
                     protocol_of(port), "subject", json_object_get(port->maker, "subject"),
                     "token_id", json_object_get(port->maker, "token_id"), "created_at",
                     json_time(port->created_ms), "expires_at", json_time(port->expires_ms));
}

static void port_close(struct port *port, json_t *actor, const char *reason)
{
    struct ports *ports = port->ports;
    port_connections_close(ports->connections, port,
                           ERROR(ERROR_NOT_FOUND, "this port is closed: %s", reason));
    events_note(ports->worker->events, "port.closed", actor,
                json_pack("{ss si ss}", "id", port->id, "port", port->number, "reason", reason));
    TAILQ_REMOVE(&ports->all, port, in_ports);
    timer_free(&port->expiry);
    json_decref(port->maker);
    free(port);
    saved_state_update(ports->worker);
}

static void on_expired(void *owner)
{
    port_close(owner, NULL, "expired");
}

static struct port *port_add(struct ports *ports, const struct port *draft)
{
    struct port *port = NEW(struct port);
    *port = *draft;
    port->ports = ports;
    json_incref(port->maker);
    timer_init(&port->expiry, ports->worker->loop, on_expired, port);
    timer_start(&port->expiry, (uint64_t)MAX(0, port->expires_ms - clock_wall_ms()));
    TAILQ_INSERT_HEAD(&ports->all, port, in_ports);
    return port;
}

static struct port *ports_find(const struct ports *ports, const char *id, struct error *err)
{
    struct port *port;
    TAILQ_FOREACH(port, &ports->all, in_ports)
        if (text_equal(port->id, id) && port->expires_ms > clock_wall_ms())
            return port;
    error_set(err, ERROR_NOT_FOUND, "there is no such port; it may have expired or been revoked");
    return NULL;
}

static bool ports_have_room(const struct ports *ports, enum role role, struct error *err)
{
    size_t count = 0;
    const struct port *port;
    TAILQ_FOREACH(port, &ports->all, in_ports)
        count += token_from_actor(port->maker).role == role;
    return count < PORTS_MAX ||
           error_set(err, ERROR_RATE_LIMITED, "%d ports are open already; revoke one", PORTS_MAX);
}

static void on_checked(void *owner, json_t *result, const struct error *refusal)
{
    struct call *call = owner;
    struct worker *worker = call->worker;
    call->guest = NULL;
    struct port draft = {
        .number = (uint16_t)json_get_integer(call->params, "port", 0),
        .is_tcp = text_equal(json_get_string(call->params, "protocol", NULL), "tcp"),
        .maker = call->actor,
        .created_ms = clock_wall_ms(),
    };
    draft.expires_ms =
        draft.created_ms + json_get_integer(call->params, "ttl_s", TTL_DEFAULT_S) * 1000;
    crypto_random_name(draft.id, sizeof(draft.id));
    struct error err;
    if (refusal || !ports_have_room(worker->ports, call->caller.role, &err) ||
        !events_record(worker->events, "port.opened", call->actor,
                       json_pack("{ss si ss so}", "id", draft.id, "port", draft.number, "protocol",
                                 protocol_of(&draft), "expires_at", json_time(draft.expires_ms)),
                       &err))
        call_fail(call, refusal ?: &err);
    else
        call_finish(call, port_describe(port_add(worker->ports, &draft)));
}

void run_port_open(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_checked};
    json_auto_t *question =
        json_pack("{sO sb}", "port", json_object_get(call->params, "port"), "check", true);
    call_guest(call, "connect", question, &OPS);
}

void run_port_list(struct call *call)
{
    json_t *items = json_array();
    const struct port *port;
    TAILQ_FOREACH(port, &call->worker->ports->all, in_ports)
        json_array_append_new(items, port_describe(port));
    call_finish(call, json_pack("{so}", "items", items));
}

void run_port_revoke(struct call *call)
{
    struct error err;
    const char *id = json_get_string(call->params, "id", "");
    struct port *port = ports_find(call->worker->ports, id, &err);
    uint64_t number;
    /* To hear that there is no such port would be to believe that it is closed. */
    if (!port && text_to_unsigned(id, UINT16_MAX, &number)) {
        call_fail(call, ERROR(ERROR_BAD_REQUEST,
                              "%s is a port's number; give its id, from the list of ports", id));
    } else if (!port) {
        call_fail(call, &err);
    } else if (call->caller.role == ROLE_AGENT &&
               token_from_actor(port->maker).role != ROLE_AGENT) {
        call_fail(call, ERROR(ERROR_FORBIDDEN, "an agent may revoke only what an agent opened"));
    } else {
        json_t *description = port_describe(port);
        port_close(port, call->actor, "revoked");
        call_finish(call, description);
    }
}

static void accept_lapse(struct port *port, struct stream *stream)
{
    stream_close(stream, NULL);
    port_close(port, NULL, "token_ended");
}

void ports_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    struct error err;
    struct port *port = ports_find(worker->ports, json_get_string(head, "id", NULL), &err);
    struct token caller = token_from_actor(json_object_get(head, "actor"));
    if (!port)
        stream_fail(stream, &err);
    else if (json_get_boolean(head, "lapsed", false))
        accept_lapse(port, stream);
    else if (!text_equal(caller.id, json_get_string(port->maker, "token_id", NULL)))
        stream_fail(stream,
                    ERROR(ERROR_FORBIDDEN, "another token opened this port; open your own"));
    else if (port->is_tcp == json_is_object(json_object_get(head, "request")))
        stream_fail(stream,
                    ERROR(ERROR_BAD_REQUEST, "this port was opened for %s", protocol_of(port)));
    else
        port_connection_accept(worker->ports->connections, port, stream,
                               json_object_get(head, "request"));
}

void ports_check(struct ports *ports)
{
    port_connections_check(ports->connections);
}

void ports_disconnect(struct ports *ports, const struct error *why)
{
    port_connections_close(ports->connections, NULL, why);
}

json_t *ports_save(const struct ports *ports)
{
    json_t *saved = json_array();
    const struct port *port;
    TAILQ_FOREACH(port, &ports->all, in_ports)
        json_array_insert_new(saved, 0,
                              json_pack("{ss si sb sO sI sI}", "id", port->id, "port", port->number,
                                        "tcp", port->is_tcp, "maker", port->maker, "created_ms",
                                        (json_int_t)port->created_ms, "expires_ms",
                                        (json_int_t)port->expires_ms));
    return saved;
}

void ports_restore(struct ports *ports, const json_t *saved)
{
    size_t index;
    json_t *item;
    json_array_foreach(saved, index, item) {
        struct port draft = {
            .number = (uint16_t)json_get_integer(item, "port", 0),
            .is_tcp = json_get_boolean(item, "tcp", false),
            .maker = json_object_get(item, "maker"),
            .created_ms = json_get_integer(item, "created_ms", 0),
            .expires_ms = json_get_integer(item, "expires_ms", 0),
        };
        text_copy(draft.id, sizeof(draft.id), json_get_string(item, "id", ""));
        port_add(ports, &draft);
    }
}
