#include "server/daemon/mcp/tool_call.h"

#include "common/clock.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/mcp/content.h"
#include "server/daemon/mcp/elicitation.h"
#include "server/daemon/mcp/survey.h"
#include "server/daemon/mcp/waiting.h"
#include "server/daemon/sessions/sessions.h"
#include "server/protocol/methods.h"

#define WATCH_MS 200
/* Many clients give up on a call after 60 s. */
#define DECISION_WAIT_MS 50000
/* How long a call is kept for a client that has left to ask its user. */
#define RESUME_WITHIN_MS (15 * 60 * 1000)

enum phase {
    QUEUED,     /* its peer's session is not ready */
    HELD_BACK,  /* it is a wait for a decision, and none has come */
    RUNNING,    /* the worker has it */
    CONCLUDING, /* it has its outcome, and finds out what waits for a person */
    ANSWERED,   /* its result waits for the client to come back */
};

struct tool_call {
    struct peer *peer;
    struct reply *reply; /* NULL while a stateless client is away, asking its user */
    const struct tool *tool;
    const struct method *method;
    json_t *params;
    enum phase phase;
    json_t *outcome; /* the worker's, and once it is ANSWERED the tool's result */

    struct worker_call worker;
    struct survey survey;
    struct timer watch, abandon;
    json_t *seen; /* the session's last event and its counts, as of the last survey */
    struct elicitation elicitation;

    /* For a wait for a decision. */
    json_t *awaited;
    int64_t deadline_ms;
    bool decided;
    TAILQ_ENTRY(tool_call) in_peer;
};

static void tool_call_free(struct tool_call *call)
{
    worker_call_leave(&call->worker);
    survey_stop(&call->survey);
    TAILQ_REMOVE(&call->peer->calls, call, in_peer);
    timer_free(&call->watch);
    timer_free(&call->abandon);
    json_decref(call->params);
    json_decref(call->outcome);
    json_decref(call->awaited);
    json_decref(call->seen);
    free(call);
}

static void tool_call_cancel(void *owner)
{
    struct tool_call *call = owner;
    worker_call_cancel(&call->worker);
    if (call->reply)
        reply_cancel(call->reply);
    tool_call_free(call);
}

static void on_client_leave(void *owner)
{
    struct tool_call *call = owner;
    struct peer *peer = call->peer;
    bool was_opening = call->tool->kind == TOOL_OPEN;
    if (!call->reply->stateless)
        worker_call_leave(&call->worker);
    tool_call_cancel(call);
    /* Nobody has learned its handle, so nobody could use or close that desktop. */
    if (was_opening)
        peer_leave(peer, NULL);
}

static void tool_call_deliver(struct tool_call *call)
{
    elicitation_complete(&call->elicitation, call->reply);
    reply_result(call->reply, STEAL(call->outcome));
    tool_call_free(call);
}

/* Steals `body` and `notice`, which may be NULL. */
static void tool_call_finish(struct tool_call *call, json_t *body, json_t *notice)
{
    json_auto_t *outcome = body;
    struct peer *peer = call->peer;
    json_t *preface = peer_take_preface(peer);
    content_take_notices(preface, json_object_get(outcome, "error") ?: outcome);
    json_array_append_new(preface, notice);
    struct content content = {
        .console = {peer->base_url, peer->session ?: ""},
        .max_bytes = json_get_integer(peer->options, "max_bytes", CONTENT_BYTES_DEFAULT),
    };
    json_replace(&call->outcome, content_of(content, outcome, preface, call->tool->render));
    call->phase = ANSWERED;
    timer_stop(&call->watch);
    worker_call_leave(&call->worker);
    survey_stop(&call->survey);
    if (call->reply)
        tool_call_deliver(call);
}

static void tool_call_fail(struct tool_call *call, const struct error *err)
{
    tool_call_finish(call, outcome_of_error(err), NULL);
}

static void tool_call_conclude(struct tool_call *call, json_t *items, json_t *downloads)
{
    struct peer *peer = call->peer;
    if (call->tool->kind == TOOL_DOWNLOADS && !json_object_get(call->outcome, "error"))
        json_object_set(call->outcome, "items", downloads);
    bool tells_all = call->tool->kind != TOOL_METHOD || call->awaited;
    json_t *notice = waiting_notice(items, tells_all ? NULL : peer->told,
                                    (struct console){peer->base_url, peer->session});
    json_replace(&peer->told, json_incref(items));
    tool_call_finish(call, STEAL(call->outcome), notice);
}

/* The first of `items` that may be holding the call up. A page's request may be, unless it has been
 * waiting since an earlier result, as its advertisements do under a policy that asks. */
static const json_t *tool_call_obstacle(const struct tool_call *call, const json_t *items)
{
    size_t index;
    json_t *item;
    json_array_foreach(items, index, item)
        if (call->phase == HELD_BACK || json_get_boolean(item, "blocks", false) ||
            !waiting_has(call->peer->told, item))
            return item;
    return NULL;
}

/* Tells the user of that, past the model. */
static void tool_call_announce(struct tool_call *call, const json_t *items)
{
    const json_t *item = tool_call_obstacle(call, items);
    if (!call->reply)
        return;
    reply_set_status(call->reply, item ? waiting_status(item) : NULL);
    if (item && elicitation_ask(&call->elicitation, call->reply, item)) {
        call->reply = NULL;
        timer_start(&call->abandon, RESUME_WITHIN_MS);
    }
}

static void tool_call_send(struct tool_call *call, struct session *session)
{
    call->phase = RUNNING;
    worker_call_start(&call->worker, session, &call->peer->token, call->peer->base_url,
                      call->method->name, json_incref(call->params));
}

/* A decision that came after the model was told, but before it began to wait, counts too. */
static void tool_call_check_decision(struct tool_call *call, json_t *items)
{
    if (!call->awaited) {
        call->awaited = json_copy(items);
        json_array_extend(call->awaited, call->peer->told);
    }
    call->decided = json_array_size(items) == 0;
    size_t index;
    json_t *item;
    json_array_foreach(call->awaited, index, item)
        call->decided |= !waiting_has(items, item);
    if (call->decided)
        timer_start(&call->watch, 0);
    else
        tool_call_announce(call, items);
}

static void on_survey(void *owner, json_t *items, json_t *downloads)
{
    struct tool_call *call = owner;
    if (call->phase == CONCLUDING)
        tool_call_conclude(call, items, downloads);
    else if (call->phase == HELD_BACK)
        tool_call_check_decision(call, items);
    else
        tool_call_announce(call, items);
}

static bool tool_call_note_change(struct tool_call *call, const struct session_record *record)
{
    json_t *now = json_pack("[I O?]", (json_int_t)record->seq, record->waiting);
    bool changed = !json_equal(now, call->seen);
    json_replace(&call->seen, now);
    return changed;
}

static void on_watch(void *owner)
{
    struct tool_call *call = owner;
    struct error err;
    timer_start(&call->watch, WATCH_MS);
    struct session *session =
        call->phase == HELD_BACK ? peer_session(call->peer, &err) : peer_running(call->peer);
    if (call->phase == HELD_BACK && !session) {
        tool_call_fail(call, &err);
    } else if (!session || survey_is_under_way(&call->survey)) {
        return;
    } else if (call->awaited && call->phase == HELD_BACK &&
               (call->decided || clock_monotonic_ms() >= call->deadline_ms)) {
        tool_call_send(call, session);
    } else if (tool_call_note_change(call, &session->record)) {
        survey_start(&call->survey, call->peer,
                     call->phase == HELD_BACK ? SURVEY_HELD : SURVEY_NO_DOWNLOADS);
    }
}

static void on_answer(void *owner, json_t *body)
{
    struct tool_call *call = owner;
    if (call->tool->kind == TOOL_SESSION)
        body = peer_describe(call->peer, body);
    if (call->awaited && !json_object_get(body, "error"))
        json_object_set_new(body, "timed_out", json_boolean(!call->decided));
    call->outcome = body;
    call->phase = CONCLUDING;
    timer_stop(&call->watch);
    survey_stop(&call->survey);
    /* The session's counts come on another stream, and may be behind a result that has news. */
    bool lists = call->tool->kind == TOOL_DOWNLOADS || json_object_get(body, "download") ||
                 json_object_get(body, "notices");
    survey_start(&call->survey, call->peer, lists ? SURVEY_ALL : SURVEY_HELD);
}

/* The worker knows no such wait. It gets one of no length afterwards, for the notices and the
 * screenshot. */
static void tool_call_hold_back(struct tool_call *call)
{
    struct error err;
    json_object_del(call->params, "until");
    bool valid = fields_check(call->method->fields, call->params, &err) &&
                 (!json_object_get(call->params, "ms") ||
                  error_set(&err, ERROR_BAD_REQUEST, "give ms or until, not both"));
    if (!valid) {
        tool_call_fail(call, &err);
        return;
    }
    call->deadline_ms =
        clock_monotonic_ms() + json_get_integer(call->params, "timeout_ms", DECISION_WAIT_MS);
    json_object_set_new(call->params, "ms", json_integer(0));
    call->phase = HELD_BACK;
    timer_start(&call->watch, 0);
}

static void tool_call_run(struct tool_call *call)
{
    struct error err;
    struct session *session = peer_session(call->peer, &err);
    if (!session) {
        tool_call_fail(call, &err);
    } else if (!peer_prepare(call->peer, session)) {
        return;
    } else if (call->tool->kind == TOOL_OPEN) {
        tool_call_finish(call, json_object(), NULL);
    } else if (tool_awaits_decision(call->tool, call->params)) {
        tool_call_hold_back(call);
    } else {
        tool_call_send(call, session);
        timer_start(&call->watch, WATCH_MS);
    }
}

void tool_calls_proceed(struct peer *peer, const struct error *failure)
{
    struct tool_call *call;
    TAILQ_FOREACH_SAFE(call, &peer->calls, in_peer) {
        if (call->phase != QUEUED)
            continue;
        if (failure)
            tool_call_fail(call, failure);
        else
            tool_call_run(call);
    }
}

void tool_calls_cancel(struct peer *peer, const json_t *id)
{
    struct tool_call *call;
    TAILQ_FOREACH_SAFE(call, &peer->calls, in_peer)
        if (!id || (call->reply && json_equal(call->reply->id, id)))
            tool_call_cancel(call);
}

bool tool_calls_awaited(const struct peer *peer)
{
    const struct tool_call *call;
    TAILQ_FOREACH(call, &peer->calls, in_peer)
        if (call->reply)
            return true;
    return false;
}

static bool check_room(const struct peer *peer, struct error *err)
{
    size_t count = 0;
    const struct tool_call *call;
    TAILQ_FOREACH(call, &peer->calls, in_peer)
        count++;
    size_t most = (size_t)peer->peers->sessions->config->limits.calls_in_flight;
    return count < most ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%zu calls are in flight; wait for one to finish (limit calls_in_flight)",
                     most);
}

static void tool_call_attach(struct tool_call *call, struct reply *reply)
{
    static const struct request_ops OPS = {.on_leave = on_client_leave};
    call->reply = reply;
    json_replace(&call->seen, NULL);
    timer_stop(&call->abandon);
    request_watch(reply->request, &OPS, call);
    reply_begin(reply);
}

void tool_call_start(struct peer *peer, struct reply *reply, const struct tool *tool,
                     json_t *arguments)
{
    struct error err;
    if (!check_room(peer, &err)) {
        reply_error(reply, 200, RPC_INVALID_PARAMS, &err);
        return;
    }
    struct tool_call *call = NEW(struct tool_call);
    *call = (struct tool_call){
        .peer = peer,
        .tool = tool,
        .worker = {on_answer, call},
        .survey = {on_survey, call},
    };
    TAILQ_INSERT_TAIL(&peer->calls, call, in_peer);
    timer_init(&call->watch, peer->peers->sessions->loop, on_watch, call);
    timer_init(&call->abandon, peer->peers->sessions->loop, tool_call_cancel, call);
    tool_call_attach(call, reply);
    call->params = tool_params(tool, arguments, peer->options, &call->method, &err);
    if (!call->params || !peer_open_session(peer, &err))
        tool_call_fail(call, &err);
    else if (!peer_is_opening(peer))
        tool_call_run(call);
}

void tool_call_resume(struct peer *peer, struct reply *reply, const struct tool *tool,
                      const char *state)
{
    struct tool_call *call;
    TAILQ_FOREACH(call, &peer->calls, in_peer)
        if (!call->reply && call->tool == tool && text_equal(call->elicitation.id, state))
            break;
    if (!call) {
        /* To run it again could do it twice. */
        reply_result(reply, content_of_error(ERROR(
                                ERROR_CANCELLED, "the call is over, as the server restarted or the "
                                                 "client was away too long; it may have been "
                                                 "performed")));
        return;
    }
    tool_call_attach(call, reply);
    if (call->phase == ANSWERED)
        tool_call_deliver(call);
}
