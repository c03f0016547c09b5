#include "server/worker/cdp/pipe.h"

#include "common/crypto.h"
#include "common/guest_extensions.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"

#define REOPEN_MS 200
#define SESSIONS_MAX 4096
#define EXTRA_WINDOW ((uint32_t)(4 * MIB))
#define ONE_PIECE_MAX (16 * KIB)
#define REPLY_TOO_LONG "{\"code\":-32000,\"message\":\"Deskbox: the reply is over 100 MiB\"}"

struct request {
    TAILQ_ENTRY(request) in_pipe;
    int32_t id, command_id;
    char session[CDP_ID_SIZE];
    cdp_reply_fn *reply;
    cdp_relay_fn *relay;
    const struct cdp_listener *listener; /* of the session that the request attaches */
    void *owner;                         /* NULL once forgotten */
};

TAILQ_HEAD(request_list, request);

struct cdp_pipe {
    struct link *guest;
    const struct cdp_pipe_ops *ops;
    void *owner;
    struct stream *stream;
    struct timer reopen;

    struct buffer input;
    bool overlong;

    int32_t last_id;
    struct request_list requests, failing;
    struct cdp_session root;
    struct cdp_session_list sessions;
    size_t session_count;
};

static const struct cdp_listener NO_LISTENER;

void cdp_message_send(struct stream *stream, const struct cdp_message *message)
{
    AUTO_BUFFER struct buffer head = {0}, tail = {0};
    cdp_message_frame(message, &head, &tail);
    if (message->body.length <= ONE_PIECE_MAX) {
        buffer_append(&head, message->body.text, message->body.length);
        buffer_append(&head, tail.data, tail.length);
        stream_send(stream, head.data, head.length);
    } else {
        stream_write(stream, head.data, head.length);
        stream_write(stream, message->body.text, message->body.length);
        stream_send(stream, tail.data, tail.length);
    }
}

/* Requests */

static void send_command(struct cdp_pipe *pipe, struct cdp_message command, struct request request)
{
    if (!pipe->stream)
        return;
    pipe->last_id = pipe->last_id % INT32_MAX + 1;
    request.command_id = command.id;
    request.id = command.id = pipe->last_id;
    command.has_id = true;
    cdp_message_send(pipe->stream, &command);
    if (!request.owner)
        return;

    struct request *kept = NEW(struct request);
    *kept = request;
    text_copy(kept->session, sizeof(kept->session), command.session);
    TAILQ_INSERT_TAIL(&pipe->requests, kept, in_pipe);
}

static void send_own(struct cdp_pipe *pipe, const char *session, const char *method, json_t *params,
                     struct request request)
{
    AUTO_BUFFER struct buffer body = {0};
    struct cdp_message command = {0};
    text_copy(command.method, sizeof(command.method), method);
    text_copy(command.session, sizeof(command.session), session);
    if (params) {
        json_write(&body, params);
        json_decref(params);
        command.body_name = "params";
        command.body = (struct cdp_span){(const char *)body.data, body.length};
    }
    send_command(pipe, command, request);
}

void cdp_pipe_tell(struct cdp_pipe *pipe, const char *session, const char *method, json_t *params)
{
    send_own(pipe, session, method, params, (struct request){0});
}

void cdp_pipe_ask(struct cdp_pipe *pipe, const char *session, const char *method, json_t *params,
                  cdp_reply_fn *reply, void *owner)
{
    send_own(pipe, session, method, params, (struct request){.reply = reply, .owner = owner});
}

void cdp_pipe_forward(struct cdp_pipe *pipe, const struct cdp_message *command, cdp_relay_fn *relay,
                      void *owner)
{
    send_command(pipe, *command, (struct request){.relay = relay, .owner = owner});
}

void cdp_pipe_attach(struct cdp_pipe *pipe, const char *target, const struct cdp_listener *listener,
                     cdp_reply_fn *reply, void *owner)
{
    send_own(pipe, "", target ? "Target.attachToTarget" : "Target.attachToBrowserTarget",
             target ? json_pack("{ss sb}", "targetId", target, "flatten", true) : NULL,
             (struct request){
                 .reply = reply, .listener = listener ? listener : &NO_LISTENER, .owner = owner});
}

/* Sessions */

struct cdp_session *cdp_pipe_session(const struct cdp_pipe *pipe, const char *id)
{
    struct cdp_session *session;
    TAILQ_FOREACH(session, &pipe->sessions, in_pipe)
        if (text_equal(session->id, id))
            break;
    return session;
}

const struct cdp_session_list *cdp_pipe_sessions(const struct cdp_pipe *pipe)
{
    return &pipe->sessions;
}

static void detach(struct cdp_pipe *pipe, const char *parent, const char *id)
{
    cdp_pipe_tell(pipe, parent, "Target.detachFromTarget", json_pack("{ss}", "sessionId", id));
}

static void forget_requests(struct request_list *requests, const void *owner)
{
    struct request *request;
    TAILQ_FOREACH_SAFE(request, requests, in_pipe) {
        if (request->owner != owner)
            continue;
        request->owner = NULL;
        /* Keep a pending attach, so that its session can be detached when it arrives. */
        if (!request->listener) {
            TAILQ_REMOVE(requests, request, in_pipe);
            free(request);
        }
    }
}

void cdp_pipe_forget(struct cdp_pipe *pipe, const void *owner)
{
    forget_requests(&pipe->requests, owner);
    forget_requests(&pipe->failing, owner);

    struct cdp_session *session;
    TAILQ_FOREACH(session, &pipe->sessions, in_pipe) {
        if (session->owner != owner)
            continue;
        session->listener = &NO_LISTENER;
        session->owner = NULL;
        session->wants_downloads = session->emulates_focus = false;
        if (session->parent == &pipe->root)
            detach(pipe, "", session->id);
    }
}

/* Chromium never answers what was asked of a session that has ended. */
static void fail_requests(struct cdp_pipe *pipe, const char *session, const struct error *why)
{
    struct request *request;
    TAILQ_FOREACH_SAFE(request, &pipe->requests, in_pipe) {
        if (!text_equal(request->session, session) && session)
            continue;
        TAILQ_REMOVE(&pipe->requests, request, in_pipe);
        TAILQ_INSERT_TAIL(&pipe->failing, request, in_pipe);
    }
    /* A callback may forget any of the rest. */
    while ((request = TAILQ_FIRST(&pipe->failing))) {
        TAILQ_REMOVE(&pipe->failing, request, in_pipe);
        if (request->owner && request->relay)
            request->relay(request->owner, NULL);
        else if (request->owner)
            request->reply(request->owner, NULL, why);
        free(request);
    }
}

/* Ends `top` and all that were attached through it. The root itself stays. */
static void end_sessions(struct cdp_pipe *pipe, const struct cdp_session *top)
{
    struct cdp_session *session;
    TAILQ_FOREACH(session, &pipe->sessions, in_pipe) {
        const struct cdp_session *parent = session->parent;
        if (!parent || (session != top && parent != top && !parent->detached))
            continue;
        session->detached = true;
        if (session->listener->on_detached)
            session->listener->on_detached(session->owner, session);
        fail_requests(pipe, session->id,
                      ERROR(ERROR_WRONG_STATE, "the tab or frame was closed meanwhile"));
    }
    TAILQ_FOREACH_SAFE(session, &pipe->sessions, in_pipe) {
        if (!session->detached)
            continue;
        TAILQ_REMOVE(&pipe->sessions, session, in_pipe);
        pipe->session_count--;
        free(session);
    }
}

static void begin_session(struct cdp_pipe *pipe, struct cdp_session *parent, const json_t *params)
{
    struct cdp_session fresh = {
        .parent = parent, .listener = parent->listener, .owner = parent->owner};
    const json_t *info = json_object_get(params, "targetInfo");
    if (!cdp_id_copy(fresh.id, json_get_string(params, "sessionId", NULL)) ||
        !cdp_id_copy(fresh.target, json_get_string(info, "targetId", NULL)) ||
        cdp_pipe_session(pipe, fresh.id))
        return;
    cdp_id_copy(fresh.context, json_get_string(info, "browserContextId", NULL));
    fresh.is_page = text_equal(json_get_string(info, "type", NULL), "page");
    fresh.in_extension = text_after(json_get_string(info, "url", ""), EXTENSION_SCHEME);
    if (pipe->session_count == SESSIONS_MAX) {
        detach(pipe, parent->id, fresh.id);
        return;
    }
    struct cdp_session *session = NEW(struct cdp_session);
    *session = fresh;
    TAILQ_INSERT_TAIL(&pipe->sessions, session, in_pipe);
    pipe->session_count++;
    if (session->listener->on_attached)
        session->listener->on_attached(session->owner, session, params);
}

/* Receiving */

static void receive_event(struct cdp_pipe *pipe, const struct cdp_message *event)
{
    bool attached = text_equal(event->method, "Target.attachedToTarget");
    bool detached = text_equal(event->method, "Target.detachedFromTarget");
    struct cdp_session *session = cdp_pipe_session(pipe, event->session);
    if (!session) {
        /* This session is left over from before the guest was cloned, and would keep new tabs
         * paused for ever. */
        if (attached)
            detach(pipe, "", event->session);
        return;
    }

    struct error err;
    json_auto_t *params = attached || detached ? cdp_message_body(event, &err) : NULL;
    if (attached)
        begin_session(pipe, session, params);
    if (session->listener->on_event)
        session->listener->on_event(session->owner, session, event);
    if (!detached)
        return;
    const struct cdp_session *child =
        cdp_pipe_session(pipe, json_get_string(params, "sessionId", NULL));
    if (child && child->parent == session)
        end_sessions(pipe, child);
}

static json_t *read_result(const struct cdp_message *reply, struct error *err)
{
    json_auto_t *body = cdp_message_body(reply, err);
    if (!body)
        error_prefix(err, "Chromium's answer");
    else if (text_equal(reply->body_name, "error"))
        error_set(err, ERROR_GUEST_FAILED, "Chromium answered: %.200s",
                  json_get_string(body, "message", "an error"));
    else
        return STEAL(body);
    return NULL;
}

static bool hand_over_session(struct cdp_pipe *pipe, const struct request *request,
                              const json_t *result, struct error *err)
{
    struct cdp_session *session =
        cdp_pipe_session(pipe, json_get_string(result, "sessionId", NULL));
    if (!session || session->parent != &pipe->root)
        return error_set(err, ERROR_RATE_LIMITED, "the browser has too many CDP sessions");
    session->listener = request->owner ? request->listener : &NO_LISTENER;
    session->owner = request->owner;
    if (!request->owner)
        detach(pipe, "", session->id);
    return true;
}

static void receive_reply(struct cdp_pipe *pipe, struct cdp_message *reply)
{
    AUTO_FREE struct request *request;
    TAILQ_FOREACH(request, &pipe->requests, in_pipe)
        if (request->id == reply->id)
            break;
    if (!request)
        return;
    TAILQ_REMOVE(&pipe->requests, request, in_pipe);

    if (request->relay) {
        reply->id = request->command_id;
        text_copy(reply->session, sizeof(reply->session), request->session);
        request->relay(request->owner, reply);
        return;
    }
    struct error err;
    json_auto_t *result = read_result(reply, &err);
    bool good = result && (!request->listener || hand_over_session(pipe, request, result, &err));
    if (request->owner)
        request->reply(request->owner, good ? result : NULL, good ? NULL : &err);
}

static void receive(struct cdp_pipe *pipe, const uint8_t *text, size_t length)
{
    struct cdp_message message;
    struct error err;
    bool parsed = cdp_message_parse(&message, text, length, &err);
    if (pipe->overlong && message.has_id) {
        message.body_name = "error";
        message.body = (struct cdp_span){REPLY_TOO_LONG, strlen(REPLY_TOO_LONG)};
    } else if (!parsed) {
        log_debug("dropped a message from Chromium: %s", err.message);
        return;
    }
    if (message.has_id)
        receive_reply(pipe, &message);
    else if (message.method[0])
        receive_event(pipe, &message);
}

/* on_message would end the link on an overlong message, and a page can make a reply of any
 * length. */
static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct cdp_pipe *pipe = owner;
    if (last && pipe->input.length == 0) {
        receive(pipe, data, size);
        return;
    }
    pipe->overlong =
        pipe->overlong || !buffer_append_within(&pipe->input, data, size, LIMIT_CDP_MESSAGE);
    if (!last)
        return;
    receive(pipe, pipe->input.data, pipe->input.length);
    buffer_free(&pipe->input);
    pipe->overlong = false;
}

static void on_drain(void *owner)
{
    struct cdp_pipe *pipe = owner;
    pipe->ops->on_drain(pipe->owner);
}

static void end_stream(struct cdp_pipe *pipe, const struct error *why)
{
    pipe->stream = NULL;
    buffer_free(&pipe->input);
    pipe->overlong = false;
    pipe->ops->on_close(pipe->owner, why);
    fail_requests(pipe, NULL, why);
    end_sessions(pipe, &pipe->root);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct cdp_pipe *pipe = owner;
    struct error why;
    error_set(&why, ERROR_GUEST_FAILED, "the browser went away (%.60s); connect again",
              err ? err->message : "it exited");
    timer_start(&pipe->reopen, REOPEN_MS);
    end_stream(pipe, &why);
}

static void on_reopen(void *owner)
{
    static const struct stream_ops OPS = {
        .on_data = on_data, .on_drain = on_drain, .on_close = on_close};
    struct cdp_pipe *pipe = owner;
    pipe->stream = stream_open(pipe->guest, json_pack("{ss}", "op", "cdp"), &OPS, pipe);
    stream_widen(pipe->stream, EXTRA_WINDOW);
    pipe->ops->on_open(pipe->owner);
}

struct cdp_pipe *cdp_pipe_new(uv_loop_t *loop, const struct cdp_pipe_ops *ops, void *owner)
{
    struct cdp_pipe *pipe = NEW(struct cdp_pipe);
    *pipe = (struct cdp_pipe){
        .ops = ops,
        .owner = owner,
        .root = {.listener = &ops->root, .owner = owner},
    };
    /* Ids start at random, since a cloned Chromium may still answer the original's requests. */
    crypto_random(&pipe->last_id, sizeof(pipe->last_id));
    pipe->last_id &= INT32_MAX;

    TAILQ_INIT(&pipe->requests);
    TAILQ_INIT(&pipe->failing);
    TAILQ_INIT(&pipe->sessions);
    TAILQ_INSERT_TAIL(&pipe->sessions, &pipe->root, in_pipe);
    timer_init(&pipe->reopen, loop, on_reopen, pipe);
    return pipe;
}

void cdp_pipe_connect(struct cdp_pipe *pipe, struct link *guest)
{
    pipe->guest = guest;
    timer_start(&pipe->reopen, 0);
}

void cdp_pipe_disconnect(struct cdp_pipe *pipe, const struct error *why)
{
    pipe->guest = NULL;
    timer_stop(&pipe->reopen);
    stream_close(pipe->stream, NULL);
    end_stream(pipe, why);
}

void cdp_pipe_free(struct cdp_pipe *pipe)
{
    stream_close(pipe->stream, NULL);
    struct request *request;
    TAILQ_FOREACH_SAFE(request, &pipe->requests, in_pipe)
        free(request);
    struct cdp_session *session;
    TAILQ_FOREACH_SAFE(session, &pipe->sessions, in_pipe)
        if (session != &pipe->root)
            free(session);
    timer_free(&pipe->reopen);
    buffer_free(&pipe->input);
    free(pipe);
}

bool cdp_pipe_congested(const struct cdp_pipe *pipe)
{
    return pipe->stream && stream_congested(pipe->stream);
}
