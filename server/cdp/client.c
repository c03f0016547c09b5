#include "server/cdp/client.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"
#include "server/cdp/rules.h"
#include "server/cdp/tab.h"

#define COMMANDS_IN_FLIGHT_MAX 16384
/* Chromium exits on a message past its own limit, which is ours too, so the envelope must fit. */
#define COMMAND_BODY_MAX (LIMIT_CDP_MESSAGE - 256)
#define BACKLOG_MAX (128 * MIB)
/* Messages that came before the client had its session. Credit bounds their bytes, not their
 * number. */
#define EARLY_MAX (4 * MIB)
#define RECORDED_PARAMS_MAX (4 * KIB)

#define WATCH_MS 1000
#define HOLD_TARGET_MS 10000
#define STALL_MS 30000

enum {
    RPC_INVALID_REQUEST = -32600,
    RPC_SERVER_ERROR = -32000,
    RPC_NO_SESSION = -32001,
};

struct cdp_client {
    struct cdp *cdp;
    TAILQ_ENTRY(cdp_client) in_cdp;
    struct stream *stream; /* NULL once the client has gone */
    void *owner;
    char target[CDP_ID_SIZE];  /* empty for the browser */
    char session[CDP_ID_SIZE]; /* empty until Chromium has given it */
    bool attaching;

    struct buffer input, early;
    size_t in_flight;

    struct timer watch;
    int64_t pausing_since_ms; /* a request or a script waits for a word from this client */
    int64_t unread_since_ms;
    size_t backlog; /* what would be queued if the client had read nothing since the last look */
};

static void client_free(struct cdp_client *client)
{
    TAILQ_REMOVE(&client->cdp->clients, client, in_cdp);
    cdp_pipe_forget(client->cdp->pipe, client);
    timer_free(&client->watch);
    buffer_free(&client->input);
    buffer_free(&client->early);
    free(client);
}

/* The memory goes at the next turn of the loop, so callers need only look at `stream`. */
static void client_leave(struct cdp_client *client)
{
    client->stream = NULL;
    cdp_pipe_forget(client->cdp->pipe, client);
    timer_start(&client->watch, 0);
    client->cdp->ops->on_client_gone(client->cdp->owner, client->owner);
}

static void client_drop(struct cdp_client *client, const struct error *why)
{
    if (!client->stream)
        return;
    stream_fail(client->stream, why);
    client_leave(client);
}

/* Stalls */

static void client_watch(struct cdp_client *client)
{
    if (!timer_running(&client->watch))
        timer_start(&client->watch, WATCH_MS);
}

static int64_t client_holding_since(const struct cdp_client *client)
{
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(client->cdp->pipe), in_pipe)
        if (session->owner == client && session->held_since_ms)
            return session->held_since_ms;
    return 0;
}

static bool overdue(int64_t since_ms, int64_t allowed_ms)
{
    return since_ms && clock_monotonic_ms() - since_ms >= allowed_ms;
}

static void on_watch(void *owner)
{
    struct cdp_client *client = owner;
    if (!client->stream) {
        client_free(client);
        return;
    }

    size_t queued = stream_queued(client->stream);
    if (queued == 0 || queued < client->backlog)
        client->unread_since_ms = 0;
    else if (!client->unread_since_ms)
        client->unread_since_ms = clock_monotonic_ms();
    client->backlog = queued;

    int64_t holding_since_ms = client_holding_since(client);
    bool can_speak = !cdp_pipe_congested(client->cdp->pipe);
    if (overdue(client->unread_since_ms, STALL_MS))
        client_drop(client, ERROR(ERROR_TIMEOUT, "stalled: the client read nothing for %d s",
                                  STALL_MS / 1000));
    else if (can_speak && overdue(holding_since_ms, HOLD_TARGET_MS))
        client_drop(client, ERROR(ERROR_TIMEOUT, "stalled: the client held a new target for %d s",
                                  HOLD_TARGET_MS / 1000));
    else if (can_speak && overdue(client->pausing_since_ms, STALL_MS))
        client_drop(client, ERROR(ERROR_TIMEOUT, "stalled: the client left a page paused for %d s",
                                  STALL_MS / 1000));
    else if (queued || holding_since_ms || client->pausing_since_ms)
        client_watch(client);
}

/* To the client */

static void client_send(struct cdp_client *client, struct cdp_message message)
{
    if (!client->stream)
        return;
    size_t before = stream_queued(client->stream);
    if (before > BACKLOG_MAX) {
        client_drop(client, ERROR(ERROR_TIMEOUT, "stalled: the client is %d MiB behind",
                                  (int)(BACKLOG_MAX / MIB)));
        return;
    }
    if (text_equal(message.session, client->session))
        message.session[0] = '\0';
    cdp_message_send(client->stream, &message);
    client->backlog += stream_queued(client->stream) - before;
    client_watch(client);
}

static void client_answer(struct cdp_client *client, struct cdp_message command, const char *name,
                          json_t *body)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, body);
    json_decref(body);
    command.method[0] = '\0';
    command.body_name = name;
    command.body = (struct cdp_span){(const char *)text.data, text.length};
    client_send(client, command);
}

static void client_refuse(struct cdp_client *client, const struct cdp_message *command, int code,
                          const struct error *err)
{
    AUTO_FREE char *message = xasprintf(
        "Deskbox refused %s: %s", command->method[0] ? command->method : "a message", err->message);
    client_answer(client, *command, "error",
                  json_pack("{si so ss}", "code", code, "message",
                            json_lossy(message, strlen(message)), "data", error_name(err->code)));
}

static void on_reply(void *owner, const struct cdp_message *reply)
{
    struct cdp_client *client = owner;
    client->in_flight--;
    if (reply)
        client_send(client, *reply);
}

/* The pipe keeps order, so the context is set up before the client can open a page in it. */
static void on_context(void *owner, const struct cdp_message *reply)
{
    struct cdp_client *client = owner;
    struct error err;
    json_auto_t *result = reply ? cdp_message_body(reply, &err) : NULL;
    const char *context = json_get_string(result, "browserContextId", NULL);
    if (context)
        cdp_spool_downloads(client->cdp, context);
    on_reply(client, reply);
}

static void on_event(void *owner, struct cdp_session *session, const struct cdp_message *event)
{
    struct cdp_client *client = owner;
    bool pauses = text_equal(event->method, "Fetch.requestPaused") ||
                  text_equal(event->method, "Fetch.authRequired") ||
                  text_equal(event->method, "Debugger.paused");
    if (pauses && !client->pausing_since_ms)
        client->pausing_since_ms = clock_monotonic_ms();
    else if (text_equal(event->method, "Debugger.resumed"))
        client->pausing_since_ms = 0;
    client_send(client, *event);
}

static void on_attached(void *owner, struct cdp_session *session, const json_t *params)
{
    if (json_get_boolean(params, "waitingForDebugger", false))
        session->held_since_ms = clock_monotonic_ms();
}

static void on_detached(void *owner, const struct cdp_session *session)
{
    struct cdp_client *client = owner;
    if (text_equal(session->id, client->session))
        client_drop(client, ERROR(ERROR_NOT_FOUND, "the target was closed"));
}

/* From the client */

static json_t *describe_command(const struct cdp_message *command)
{
    struct cdp_span body = command->body;
    struct error err;
    json_t *params = body.length <= RECORDED_PARAMS_MAX ? cdp_message_body(command, &err) : NULL;
    if (params)
        return json_pack("{ss so}", "method", command->method, "params", params);
    return json_pack("{ss so sI ss}", "method", command->method, "params_head",
                     json_lossy(body.text, MIN(body.length, RECORDED_PARAMS_MAX)), "size",
                     (json_int_t)body.length, "sha256", crypto_sha256(body.text, body.length).text);
}

static bool client_record(struct cdp_client *client, const struct cdp_message *command,
                          struct error *err)
{
    json_auto_t *description = describe_command(command);
    return client->cdp->ops->on_command(client->cdp->owner, client->owner, description, err);
}

static enum cdp_action client_admit(struct cdp_client *client, const struct cdp_message *command,
                                    struct error *err)
{
    if (client->in_flight == COMMANDS_IN_FLIGHT_MAX) {
        error_set(err, ERROR_RATE_LIMITED, "%d commands are unanswered", COMMANDS_IN_FLIGHT_MAX);
        return CDP_REFUSE;
    }
    if (command->body.length > COMMAND_BODY_MAX) {
        error_set(err, ERROR_TOO_LARGE, "it is too long for Chromium");
        return CDP_REFUSE;
    }
    enum cdp_action action = cdp_rules_decide(command, err);
    bool recorded = action == CDP_CHANGE || action == CDP_CREATE_CONTEXT || action == CDP_CLOSE_TAB;
    return !recorded || client_record(client, command, err) ? action : CDP_REFUSE;
}

static void client_perform(struct cdp_client *client, struct cdp_session *session,
                           const struct cdp_message *command)
{
    struct error err;
    enum cdp_action action = client_admit(client, command, &err);
    if (!client->stream)
        return;
    bool plain = action == CDP_REFUSE || action == CDP_READ || action == CDP_CHANGE;
    json_auto_t *params = plain ? NULL : cdp_message_body(command, &err);
    if (!plain && !params)
        action = CDP_REFUSE;

    switch (action) {
    case CDP_REFUSE:
        client_refuse(client, command, RPC_SERVER_ERROR, &err);
        return;
    case CDP_SET_DOWNLOADS:
        session->wants_downloads |= json_get_boolean(params, "eventsEnabled", false);
        client_answer(client, *command, "result", json_object());
        return;
    case CDP_DISCONNECT:
        client_answer(client, *command, "result", json_object());
        if (client->stream) {
            stream_close(client->stream, NULL);
            client_leave(client);
        }
        return;
    case CDP_CLOSE_TAB:
        cdp_tabs_keep_one(client->cdp, text_equal(command->method, "Page.close")
                                           ? session->target
                                           : json_get_string(params, "targetId", ""));
        break;
    case CDP_EMULATE_FOCUS:
        session->emulates_focus = json_get_boolean(params, "enabled", session->emulates_focus);
        break;
    case CDP_RESUME:
        session->held_since_ms = 0;
        break;
    case CDP_READ:
    case CDP_CHANGE:
    case CDP_CREATE_CONTEXT:
        break;
    }
    client->in_flight++;
    cdp_pipe_forward(client->cdp->pipe, command,
                     action == CDP_CREATE_CONTEXT ? on_context : on_reply, client);
}

static bool parse_command(struct cdp_message *command, const uint8_t *text, size_t length,
                          struct error *err)
{
    if (!cdp_message_parse(command, text, length, err))
        return false;
    return (command->has_id && command->method[0] &&
            (!command->body_name || text_equal(command->body_name, "params"))) ||
           error_set(err, ERROR_BAD_REQUEST, "a command is {id, method, params?, sessionId?}");
}

static void client_receive(struct cdp_client *client, const uint8_t *text, size_t length)
{
    if (!client->session[0]) {
        buffer_put_u32(&client->early, (uint32_t)length);
        if (!buffer_append_within(&client->early, text, length, EARLY_MAX))
            client_drop(client, ERROR(ERROR_RATE_LIMITED, "too many commands came at once"));
        return;
    }

    struct cdp_message command;
    struct error err;
    if (!parse_command(&command, text, length, &err)) {
        client_refuse(client, &command, RPC_INVALID_REQUEST, &err);
        return;
    }
    if (!command.session[0])
        text_copy(command.session, sizeof(command.session), client->session);
    struct cdp_session *session = cdp_pipe_session(client->cdp->pipe, command.session);
    if (session && session->owner == client)
        client_perform(client, session, &command);
    else /* Clients know these words, and take them for a tab that has just closed. */
        client_answer(client, command, "error",
                      json_pack("{si ss}", "code", RPC_NO_SESSION, "message",
                                "Session with given id not found."));
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct cdp_client *client = owner;
    client->pausing_since_ms = 0;
    if (last && client->input.length == 0) {
        client_receive(client, data, size);
    } else if (!buffer_append_within(&client->input, data, size, LIMIT_CDP_MESSAGE)) {
        client_drop(client, ERROR(ERROR_TOO_LARGE, "a CDP message is longer than %d MiB",
                                  (int)(LIMIT_CDP_MESSAGE / MIB)));
    } else if (last) {
        client_receive(client, client->input.data, client->input.length);
        buffer_free(&client->input);
    }
    if (client->stream && cdp_pipe_congested(client->cdp->pipe))
        stream_pause(client->stream);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    client_leave(owner);
}

/* Coming and going */

static void on_session(void *owner, json_t *result, const struct error *err)
{
    struct cdp_client *client = owner;
    if (err) {
        client_drop(client, err);
        return;
    }
    cdp_id_copy(client->session, json_get_string(result, "sessionId", NULL));
    stream_resume(client->stream);

    struct reader early = reader_of(client->early.data, client->early.length);
    while (client->stream && early.remaining > 0) {
        struct reader message = reader_slice(&early, reader_u32(&early));
        client_receive(client, message.data, message.remaining);
    }
    buffer_free(&client->early);
}

static void client_wake(struct cdp_client *client)
{
    static const struct cdp_listener listener = {on_event, on_attached, on_detached};

    if (!client->stream || !client->cdp->ready)
        return;
    if (client->session[0]) {
        stream_resume(client->stream);
    } else if (!client->attaching) {
        client->attaching = true;
        cdp_pipe_attach(client->cdp->pipe, client->target[0] ? client->target : NULL, &listener,
                        on_session, client);
    }
}

bool cdp_attach_target(struct cdp *cdp, const char *target, struct stream *stream, void *client,
                       struct error *err)
{
    static const struct stream_ops ops = {.on_data = on_data, .on_close = on_close};

    size_t count = 0;
    const struct cdp_client *other;
    TAILQ_FOREACH(other, &cdp->clients, in_cdp)
        count += other->stream != NULL;
    if (count == LIMIT_CDP_CLIENTS)
        return error_set(err, ERROR_RATE_LIMITED, "the session already has %d CDP clients",
                         LIMIT_CDP_CLIENTS);

    AUTO_FREE struct cdp_client *fresh = NEW(struct cdp_client);
    *fresh = (struct cdp_client){.cdp = cdp, .stream = stream, .owner = client};
    if (target && !cdp_id_copy(fresh->target, target))
        return error_set(err, ERROR_NOT_FOUND, "no target has that id; json/list gives the ids");
    timer_init(&fresh->watch, link_loop(cdp->guest), on_watch, fresh);
    TAILQ_INSERT_TAIL(&cdp->clients, fresh, in_cdp);
    stream_accept(stream, &ops, fresh);
    stream_pause(stream);
    client_wake(STEAL(fresh));
    return true;
}

bool cdp_attach(struct cdp *cdp, struct stream *stream, void *client, struct error *err)
{
    return cdp_attach_target(cdp, NULL, stream, client, err);
}

void cdp_detach(struct cdp *cdp, void *client, const struct error *why)
{
    struct cdp_client *each;
    TAILQ_FOREACH(each, &cdp->clients, in_cdp)
        if (each->owner == client)
            client_drop(each, why);
}

void cdp_detach_all(struct cdp *cdp, const struct error *why)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        client_drop(client, why);
}

void cdp_clients_wake(struct cdp *cdp)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        client_wake(client);
}

void cdp_clients_report_download(struct cdp *cdp, const struct cdp_message *event)
{
    struct cdp_message copy = *event;
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(cdp->pipe), in_pipe) {
        if (!session->wants_downloads)
            continue;
        text_copy(copy.session, sizeof(copy.session), session->id);
        client_send(session->owner, copy);
    }
}

void cdp_clients_emulate_focus(struct cdp *cdp, bool enabled)
{
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(cdp->pipe), in_pipe)
        if (session->emulates_focus)
            cdp_pipe_tell(cdp->pipe, session->id, "Emulation.setFocusEmulationEnabled",
                          json_pack("{sb}", "enabled", enabled));
}

void cdp_clients_free(struct cdp *cdp)
{
    struct cdp_client *client;
    TAILQ_FOREACH_SAFE(client, &cdp->clients, in_cdp) {
        stream_fail(client->stream, ERROR(ERROR_WRONG_STATE, "the session has ended"));
        client_free(client);
    }
}
