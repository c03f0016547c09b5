#include "server/worker/ports.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/events.h"
#include "server/worker/hosts.h"
#include "server/worker/port_connection.h"
#include "server/worker/runs.h"
#include "server/worker/saved_state.h"
#include "server/worker/shared_view.h"

#define TTL_DEFAULT_S 3600
/* For each role, so that an agent cannot keep a person from opening one; and for host names. */
#define PORTS_MAX 64

/* So that a visitor who tries every number cannot keep the real ones closed for good. */
#define UNANSWERED_MS 60000

static const char *const PROTOCOL_NAMES[] = {"http", "tcp", "view"};

struct ports *ports_new(struct worker *worker)
{
    struct ports *ports = NEW(struct ports);
    *ports = (struct ports){worker, .connections = port_connections_new(worker),
                            .hosts = hosts_new(worker), .view = shared_view_new()};
    TAILQ_INIT(&ports->all);
    return ports;
}

static const char *protocol_of(const struct port *port)
{
    return PROTOCOL_NAMES[port->protocol];
}

json_t *port_describe(const struct port *port)
{
    return json_pack(
        "{ss si ss sO? sO? so so so*}", "id", port->id, "port", port->number, "protocol",
        protocol_of(port), "subject", json_object_get(port->maker, "subject"), "token_id",
        json_object_get(port->maker, "token_id"), "created_at", json_time(port->created_ms),
        "expires_at", json_time(port->expires_ms), "by_host", port->by_host ? json_true() : NULL);
}

void port_close(struct port *port, json_t *actor, const char *reason)
{
    struct ports *ports = port->ports;
    const struct error *why = ERROR(ERROR_NOT_FOUND, "this port is closed: %s", reason);
    port_connections_close(ports->connections, port, why);
    if (port->protocol == PORT_FOR_VIEW)
        shared_view_stop(ports->worker, why);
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

struct port *ports_find_by_host(const struct ports *ports, uint16_t number)
{
    struct port *port;
    TAILQ_FOREACH(port, &ports->all, in_ports)
        if (port->by_host && port->number == number)
            break;
    return port;
}

struct port *ports_find_view(const struct ports *ports)
{
    struct port *port;
    TAILQ_FOREACH(port, &ports->all, in_ports)
        if (port->protocol == PORT_FOR_VIEW)
            break;
    return port;
}

void port_note_answer(struct port *port)
{
    bool is_first = !port->answered;
    port->answered = true;
    if (is_first && port->by_host)
        hosts_set_use(port->ports->hosts, port->number, HOST_GUEST);
}

static bool check_count(size_t count, struct error *err)
{
    return count < PORTS_MAX ||
           error_set(err, ERROR_RATE_LIMITED, "%d ports are open already; revoke one", PORTS_MAX);
}

static bool ports_have_room(const struct ports *ports, enum role role, struct error *err)
{
    size_t count = 0;
    const struct port *port;
    TAILQ_FOREACH(port, &ports->all, in_ports)
        count += !port->by_host && token_from_actor(port->maker).role == role;
    return check_count(count, err);
}

bool ports_make_room_by_host(struct ports *ports, struct error *err)
{
    size_t count = 0;
    struct port *port, *oldest = NULL;
    TAILQ_FOREACH(port, &ports->all, in_ports) {
        count += port->by_host;
        if (port->by_host && hosts_use(ports->hosts, port->number) == HOST_UNUSED)
            oldest = port;
    }
    if (count < PORTS_MAX || !oldest || clock_wall_ms() - oldest->created_ms < UNANSWERED_MS)
        return check_count(count, err);
    port_close(oldest, NULL, "expired");
    return true;
}

struct port *ports_open(struct ports *ports, struct port *draft, int64_t ttl_s, struct error *err)
{
    draft->created_ms = clock_wall_ms();
    draft->expires_ms = draft->created_ms + ttl_s * 1000;
    crypto_random_name(draft->id, sizeof(draft->id));
    json_t *data = json_pack(
        "{ss si ss so so*}", "id", draft->id, "port", draft->number, "protocol", protocol_of(draft),
        "expires_at", json_time(draft->expires_ms), "by_host", draft->by_host ? json_true() : NULL);
    return events_record(ports->worker->events, "port.opened", draft->maker, data, err)
               ? port_add(ports, draft)
               : NULL;
}

static void on_checked(void *owner, json_t *result, const struct error *refusal)
{
    struct call *call = owner;
    struct ports *ports = call->worker->ports;
    call->guest = NULL;
    bool is_tcp = text_equal(json_get_string(call->params, "protocol", NULL), "tcp");
    struct port draft = {
        .number = (uint16_t)json_get_integer(call->params, "port", 0),
        .protocol = is_tcp ? PORT_FOR_TCP : PORT_FOR_HTTP,
        .by_host = hosts_made_call(call),
        .maker = call->actor,
    };
    struct error err;
    bool allowed = !refusal && (draft.by_host ? hosts_check_call(call, result, &err) &&
                                                    ports_make_room_by_host(ports, &err)
                                              : ports_have_room(ports, call->caller.role, &err));
    int64_t ttl_s = json_get_integer(call->params, "ttl_s", TTL_DEFAULT_S);
    struct port *port = allowed ? ports_open(ports, &draft, ttl_s, &err) : NULL;
    if (port)
        call_finish(call, port_describe(port));
    else
        call_fail(call, refusal ?: &err);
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
        if (port->by_host && port->protocol != PORT_FOR_VIEW)
            hosts_set_use(port->ports->hosts, port->number, HOST_REVOKED);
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
    else if (port->protocol !=
             (json_is_object(json_object_get(head, "request")) ? PORT_FOR_HTTP : PORT_FOR_TCP))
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

void ports_save(const struct ports *ports, json_t *state)
{
    json_t *saved = json_array();
    const struct port *port;
    TAILQ_FOREACH(port, &ports->all, in_ports)
        json_array_insert_new(
            saved, 0,
            json_pack("{ss si sb sb sb sO sI sI}", "id", port->id, "port", port->number, "tcp",
                      port->protocol == PORT_FOR_TCP, "view", port->protocol == PORT_FOR_VIEW,
                      "by_host", port->by_host, "maker", port->maker, "created_ms",
                      (json_int_t)port->created_ms, "expires_ms", (json_int_t)port->expires_ms));
    json_object_update_new(state, json_pack("{so so so}", "ports", saved, "hosts",
                                            hosts_save(ports->hosts), "shared_view",
                                            shared_view_save(ports->view)));
}

void ports_restore(struct ports *ports, const json_t *state)
{
    hosts_restore(ports->hosts, json_object_get(state, "hosts"));
    shared_view_restore(ports->view, json_object_get(state, "shared_view"));
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(state, "ports"), index, item) {
        struct port draft = {
            .number = (uint16_t)json_get_integer(item, "port", 0),
            .protocol = json_get_boolean(item, "tcp", false)    ? PORT_FOR_TCP
                        : json_get_boolean(item, "view", false) ? PORT_FOR_VIEW
                                                                : PORT_FOR_HTTP,
            .by_host = json_get_boolean(item, "by_host", false),
            .maker = json_object_get(item, "maker"),
            .created_ms = json_get_integer(item, "created_ms", 0),
            .expires_ms = json_get_integer(item, "expires_ms", 0),
        };
        text_copy(draft.id, sizeof(draft.id), json_get_string(item, "id", ""));
        port_add(ports, &draft);
    }
}
