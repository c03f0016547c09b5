#include "server/worker/cdp/client.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"
#include "server/worker/cdp/console.h"

#define BACKLOG_MAX (128 * MIB)
/* Messages that came before the client had its session, or while it was held back, beside the one
 * that began that. Credit bounds their bytes, not their number. */
#define EARLY_MAX (4 * MIB)

#define WATCH_MS 1000
#define HOLD_TARGET_MS 10000
#define STALL_MS 30000

static void client_free(struct cdp_client *client)
{
    TAILQ_REMOVE(&client->cdp->clients, client, in_cdp);
    cdp_pipe_forget(client->cdp->pipe, client);
    cdp_window_forget(client);
    timer_free(&client->watch);
    buffer_free(&client->input);
    buffer_free(&client->early);
    cdp_downloads_free(&client->downloads);
    free(client);
}

void cdp_client_leave(struct cdp_client *client)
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
    cdp_client_leave(client);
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
    bool can_send = !cdp_pipe_congested(client->cdp->pipe);
    if (overdue(client->unread_since_ms, STALL_MS))
        client_drop(client, ERROR(ERROR_TIMEOUT, "stalled: the client read nothing for %d s",
                                  STALL_MS / 1000));
    else if (can_send && overdue(holding_since_ms, HOLD_TARGET_MS))
        client_drop(client, ERROR(ERROR_TIMEOUT, "stalled: the client held a new target for %d s",
                                  HOLD_TARGET_MS / 1000));
    else if (can_send && overdue(client->pausing_since_ms, STALL_MS))
        client_drop(client, ERROR(ERROR_TIMEOUT, "stalled: the client left a page paused for %d s",
                                  STALL_MS / 1000));
    else if (queued || holding_since_ms || client->pausing_since_ms)
        client_watch(client);
}

/* To the client */

void cdp_client_send(struct cdp_client *client, struct cdp_message message)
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

    /* A client gets Browser.download* and Deskbox.* events only from us, never from the guest. */
    if (text_after(event->method, "Page.download"))
        cdp_downloads_on_event(client, session, event);
    else if (!text_after(event->method, "Browser.download") &&
             !text_after(event->method, "Deskbox.") && !cdp_console_is_own(event))
        cdp_client_send(client, *event);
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

/* An extension is in the guest, so what it sends is no use of the session from outside. */
static void client_note_use(struct cdp_client *client)
{
    const struct cdp *cdp = client->cdp;
    if (cdp->ops->on_use && !client->is_extension && !client->held_back)
        client->held_back = !cdp->ops->on_use(cdp->owner, client->owner);
}

static void client_receive(struct cdp_client *client, const uint8_t *text, size_t length)
{
    client_note_use(client);
    if (client->session[0] && !client->held_back) {
        cdp_client_command(client, text, length);
        return;
    }
    size_t most = EARLY_MAX + (client->session[0] ? client->cdp->message_limit : 0);
    buffer_put_u32(&client->early, (uint32_t)length);
    if (!buffer_append_within(&client->early, text, length, most))
        client_drop(client, ERROR(ERROR_RATE_LIMITED, "too many commands came at once"));
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct cdp_client *client = owner;
    client->pausing_since_ms = 0;
    size_t most = client->cdp->message_limit;
    if (last && client->input.length == 0 && size <= most) {
        client_receive(client, data, size);
    } else if (!buffer_append_within(&client->input, data, size, most)) {
        client_drop(client,
                    ERROR(ERROR_TOO_LARGE,
                          "a message may have %zu bytes at most (limit cdp_message_bytes)", most));
    } else if (last) {
        client_receive(client, client->input.data, client->input.length);
        buffer_free(&client->input);
    }
    if (client->stream && (client->held_back || cdp_pipe_congested(client->cdp->pipe)))
        stream_pause(client->stream);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    cdp_client_leave(owner);
}

/* Coming and going */

/* `refusal` may be NULL. */
static void client_take_early(struct cdp_client *client, const struct error *refusal)
{
    AUTO_BUFFER struct buffer messages = client->early;
    client->early = (struct buffer){0};
    stream_resume(client->stream);
    struct reader early = reader_of(messages.data, messages.length);
    while (client->stream && early.remaining > 0) {
        struct reader message = reader_slice(&early, reader_u32(&early));
        if (refusal)
            cdp_client_refuse(client, message.data, message.remaining, refusal);
        else
            client_receive(client, message.data, message.remaining);
    }
}

static void on_session(void *owner, json_t *result, const struct error *err)
{
    struct cdp_client *client = owner;
    if (err) {
        client_drop(client, err);
        return;
    }
    cdp_id_copy(client->session, json_get_string(result, "sessionId", NULL));
    client_take_early(client, NULL);
}

static void client_wake(struct cdp_client *client)
{
    static const struct cdp_listener LISTENER = {on_event, on_attached, on_detached};

    if (!client->stream || !client->cdp->ready || client->held_back)
        return;
    if (client->session[0]) {
        stream_resume(client->stream);
    } else if (!client->attaching) {
        client->attaching = true;
        cdp_pipe_attach(client->cdp->pipe, client->target[0] ? client->target : NULL, &LISTENER,
                        on_session, client);
    }
}

bool cdp_attach_target(struct cdp *cdp, const char *target, struct stream *stream, void *client,
                       struct error *err)
{
    static const struct stream_ops OPS = {.on_data = on_data, .on_close = on_close};

    size_t count = 0;
    const struct cdp_client *other;
    TAILQ_FOREACH(other, &cdp->clients, in_cdp)
        count += other->stream != NULL;
    if (count >= cdp->client_limit)
        return error_set(err, ERROR_RATE_LIMITED,
                         "the session already has %zu CDP clients (limit cdp_clients)", count);

    AUTO_FREE struct cdp_client *fresh = NEW(struct cdp_client);
    *fresh = (struct cdp_client){.cdp = cdp, .stream = stream, .owner = client};
    if (target && !cdp_id_copy(fresh->target, target))
        return error_set(err, ERROR_NOT_FOUND, "no target has that id; json/list gives the ids");
    TAILQ_INIT(&fresh->window_changes);
    timer_init(&fresh->watch, cdp->loop, on_watch, fresh);
    TAILQ_INSERT_TAIL(&cdp->clients, fresh, in_cdp);
    stream_accept(stream, &OPS, fresh);
    stream_pause(stream);
    client_note_use(fresh);
    client_wake(STEAL(fresh));
    return true;
}

bool cdp_attach(struct cdp *cdp, struct stream *stream, void *client, struct error *err)
{
    return cdp_attach_target(cdp, NULL, stream, client, err);
}

void cdp_detach_all(struct cdp *cdp, const struct error *why)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        client_drop(client, why);
}

void cdp_proceed(struct cdp *cdp, const struct error *refusal)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp) {
        if (!client->stream || !client->held_back)
            continue;
        client->held_back = false;
        if (client->session[0])
            client_take_early(client, refusal);
        else if (refusal)
            client_drop(client, refusal);
        else
            client_wake(client);
    }
}

bool cdp_has_open_commands(const struct cdp *cdp)
{
    const struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        if (client->stream && !client->is_extension && client->in_flight > 0)
            break;
    return client;
}

void cdp_clients_wake(struct cdp *cdp)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        client_wake(client);
}

void cdp_clients_report_download(struct cdp *cdp, const struct cdp_message *event)
{
    struct cdp_client *client;
    TAILQ_FOREACH(client, &cdp->clients, in_cdp)
        cdp_downloads_on_event(client, NULL, event);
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
