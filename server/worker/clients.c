#include "server/worker/clients.h"

#include "common/text.h"
#include "server/protocol/fields.h"
#include "server/protocol/jobs.h"
#include "server/protocol/methods.h"
#include "server/protocol/visibility.h"
#include "server/worker/calls.h"
#include "server/worker/control.h"
#include "server/worker/events.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_FAILED = -32000,
};

struct rpc {
    struct client *client;
    json_t *id; /* NULL for a notification, which gets no answer */
    struct waiter waiter;
    TAILQ_ENTRY(rpc) in_client;
};

struct client {
    struct clients *clients;
    struct stream *stream; /* NULL once it has been dropped */
    json_t *actor;
    enum role role;
    bool holding;
    struct timer leaving;
    TAILQ_HEAD(, rpc) rpcs;
    TAILQ_ENTRY(client) in_clients;
};

struct clients {
    struct worker *worker;
    TAILQ_HEAD(, client) all;
};

struct clients *clients_new(struct worker *worker)
{
    struct clients *clients = NEW(struct clients);
    clients->worker = worker;
    TAILQ_INIT(&clients->all);
    return clients;
}

static void rpc_free(struct rpc *rpc)
{
    TAILQ_REMOVE(&rpc->client->rpcs, rpc, in_client);
    json_decref(rpc->id);
    free(rpc);
}

static void client_free(void *owner)
{
    struct client *client = owner;
    struct worker *worker = client->clients->worker;
    TAILQ_REMOVE(&client->clients->all, client, in_clients);
    for (struct rpc *rpc; (rpc = TAILQ_FIRST(&client->rpcs));) {
        calls_leave(worker->calls, &rpc->waiter);
        rpc_free(rpc);
    }
    calls_forget_client(worker->calls, client);

    /* A takeover has released the agent's keys already, and those that are down are a person's. */
    struct token token = token_from_actor(client->actor);
    if (client->holding &&
        (!control_held(worker->control) || control_holds(worker->control, &token)))
        worker_tell_guest(worker, json_pack("{ss}", "op", "release_input"));
    timer_free(&client->leaving);
    json_decref(client->actor);
    free(client);
}

/* Freeing a client ends its calls, and this may run inside one, so the freeing is deferred. */
static void client_drop(struct client *client, const struct error *why)
{
    stream_fail(STEAL(client->stream), why);
    timer_start(&client->leaving, 0);
}

static bool client_has_role(const struct client *client, const json_t *actor)
{
    return json_equal(json_object_get(client->actor, "role"), json_object_get(actor, "role"));
}

/* Drops the client that is furthest behind, if it or its role as a whole has too much unread. Each
 * role has a share of its own, so that watchers cannot get the agent dropped. */
static void clients_drop_slowest(struct clients *clients, const json_t *actor)
{
    struct client *client, *slowest = NULL;
    size_t total = 0, most = 0;
    TAILQ_FOREACH(client, &clients->all, in_clients) {
        bool counts = client->stream && client_has_role(client, actor);
        size_t queued = counts ? stream_queued(client->stream) : 0;
        total += queued;
        if (queued > most) {
            most = queued;
            slowest = client;
        }
    }
    if (slowest && (most > LIMIT_CONTROL_QUEUE || total > LIMIT_CONTROL_QUEUES))
        client_drop(slowest, ERROR(ERROR_RATE_LIMITED, "this client reads too slowly"));
}

static void client_send_text(struct client *client, const void *text, size_t size)
{
    if (client_congested(client))
        clients_drop_slowest(client->clients, client->actor);
    if (!client->stream)
        return;
    stream_send(client->stream, text, size);
    if (stream_congested(client->stream))
        stream_pause(client->stream);
}

static void client_send(struct client *client, json_t *message)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, message);
    json_decref(message);
    client_send_text(client, text.data, text.length);
}

void client_notify(struct client *client, const char *method, json_t *params)
{
    client_send(client,
                json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params));
}

bool client_congested(const struct client *client)
{
    return client->stream && stream_congested(client->stream);
}

static void client_send_event(void *owner, json_t *event, const char *text)
{
    struct client *client = owner;
    json_auto_t *shown = visibility_of_event(client->role, event);
    if (shown == event) {
        AUTO_FREE char *message =
            xasprintf("{\"jsonrpc\":\"2.0\",\"method\":\"event\",\"params\":%s}", text);
        client_send_text(client, message, strlen(message));
    } else if (shown) {
        client_notify(client, "event", STEAL(shown));
    }
}

void clients_publish(struct clients *clients, json_t *event, const char *text)
{
    struct client *client;
    TAILQ_FOREACH(client, &clients->all, in_clients)
        client_send_event(client, event, text);
}

void client_note_holding(struct client *client)
{
    if (client)
        client->holding = true;
}

static void client_answer(struct client *client, json_t *id, json_t *outcome, enum rpc_code code)
{
    json_t *answer = json_pack("{ss sO}", "jsonrpc", "2.0", "id", id);
    json_t *error = json_object_get(outcome, "error");
    if (error)
        json_object_set_new(answer, "error",
                            json_pack("{si sO sO}", "code", code, "message",
                                      json_object_get(error, "message"), "data", error));
    else
        json_object_update(answer, outcome);
    client_send(client, answer);
}

static void client_refuse(struct client *client, json_t *id, enum rpc_code code,
                          const struct error *err)
{
    json_auto_t *outcome = call_refusal(err);
    if (id)
        client_answer(client, id, outcome, code);
}

static void on_outcome(void *owner, json_t *outcome)
{
    struct rpc *rpc = owner;
    struct error err;
    bool invalid = outcome_failed(outcome, &err) && err.code == ERROR_BAD_REQUEST;
    if (rpc->id)
        client_answer(rpc->client, rpc->id, outcome, invalid ? RPC_INVALID_PARAMS : RPC_FAILED);
    rpc_free(rpc);
}

static void client_cancel(struct client *client, json_t *id, json_t *target)
{
    struct rpc *rpc;
    TAILQ_FOREACH(rpc, &client->rpcs, in_client)
        if (json_equal(rpc->id, target))
            break;
    json_auto_t *outcome = json_pack("{s{sb}}", "result", "cancelled", rpc != NULL);
    if (rpc)
        call_fail(calls_awaited(client->clients->worker->calls, &rpc->waiter),
                  ERROR(ERROR_CANCELLED, "its client cancelled it"));
    if (id)
        client_answer(client, id, outcome, RPC_FAILED);
}

static void client_call(struct client *client, json_t *request, const struct method *method,
                        json_t *params)
{
    json_auto_t *key = json_incref(json_object_get(params, "idempotency_key"));
    json_object_del(params, "idempotency_key");
    if (!key)
        key = json_incref(json_object_get(request, "idempotency_key"));
    json_t *id = json_object_get(request, "id");
    if (key && (!json_is_string(key) || json_string_length(key) > LIMIT_IDEMPOTENCY_KEY)) {
        client_refuse(client, id, RPC_INVALID_PARAMS,
                      ERROR(ERROR_BAD_REQUEST, "idempotency_key must be a string of up to %d bytes",
                            LIMIT_IDEMPOTENCY_KEY));
        return;
    }
    struct rpc *rpc = NEW(struct rpc);
    *rpc = (struct rpc){client, json_incref(id), {on_outcome, rpc}};
    TAILQ_INSERT_TAIL(&client->rpcs, rpc, in_client);
    struct call_source source = {client->actor, json_string_value(key), client, id};
    calls_submit(client->clients->worker, method, params, &source, &rpc->waiter);
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct client *client = owner;
    struct error err;
    json_auto_t *request = fields_parse(data, size, &err);
    json_t *id = json_object_get(request, "id"), *given = json_object_get(request, "params");
    json_auto_t *params = given && !json_is_null(given) ? json_incref(given) : json_object();
    const char *name = json_get_string(request, "method", NULL);
    const struct method *method;

    if (!request)
        client_refuse(client, json_null(), RPC_PARSE_ERROR, &err);
    else if (!name || !json_is_object(params))
        client_refuse(client, id ? id : json_null(), RPC_INVALID_REQUEST,
                      ERROR(ERROR_BAD_REQUEST, "send one object {id, method, params}, with params "
                                               "by name; the method \"batch\" runs several calls"));
    else if (text_equal(name, "cancel"))
        client_cancel(client, id, json_object_get(params, "id"));
    else if (!(method = method_find_public(name, &err)))
        client_refuse(client, id, RPC_METHOD_NOT_FOUND, &err);
    else
        client_call(client, request, method, params);
}

static void on_drain(void *owner)
{
    struct client *client = owner;
    stream_resume(client->stream);
    calls_flow(client->clients->worker->calls, client);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct client *client = owner;
    client->stream = NULL;
    client_free(client);
}

/* Counted for each role, so that watchers cannot keep the agent out, nor the agent an operator. */
static bool clients_have_room(const struct clients *clients, const json_t *actor, struct error *err)
{
    const char *role = json_get_string(actor, "role", "");
    size_t count = 0;
    const struct client *client;
    TAILQ_FOREACH(client, &clients->all, in_clients)
        count += client_has_role(client, actor);
    return count < (size_t)clients->worker->limits.control_sockets ||
           error_set(err, ERROR_RATE_LIMITED,
                     "the role %s has %zu control sockets here already (limit control_sockets)",
                     role, count);
}

void clients_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    static const struct stream_ops OPS = {.on_message = on_message,
                                          .message_limit = LIMIT_CALL_JSON,
                                          .on_drain = on_drain,
                                          .on_close = on_close};
    static const struct field QUERY[] = {{"after", FIELD_INTEGER, .max = INT64_MAX}, {0}};
    struct clients *clients = worker->clients;
    json_t *params = json_object_get(head, "params");
    struct error err;
    if (!fields_check(QUERY, params, &err) ||
        !clients_have_room(clients, json_object_get(head, "actor"), &err)) {
        stream_fail(stream, &err);
        return;
    }
    struct client *client = NEW(struct client);
    *client = (struct client){clients, stream, json_incref(json_object_get(head, "actor"))};
    client->role = token_from_actor(client->actor).role;
    timer_init(&client->leaving, worker->loop, client_free, client);
    TAILQ_INIT(&client->rpcs);
    TAILQ_INSERT_TAIL(&clients->all, client, in_clients);
    stream_accept(stream, &OPS, client);
    if (visibility_has_past(client->role))
        events_resend(worker->events, json_get_integer(params, "after", INT64_MAX),
                      client_send_event, client);
}

void clients_close_all(struct clients *clients, const struct error *why)
{
    struct client *client;
    TAILQ_FOREACH(client, &clients->all, in_clients)
        stream_close(STEAL(client->stream), outcome_of_error(why));
}
