#include "server/worker/control.h"

#include "common/clock.h"
#include "common/text.h"
#include "server/protocol/methods.h"
#include "server/worker/browser.h"
#include "server/worker/calls.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/events.h"
#include "server/worker/extensions.h"
#include "server/worker/lifecycle.h"
#include "server/worker/runs.h"
#include "server/worker/screen/settle.h"
#include "server/worker/viewers.h"

#define HELP_DEFAULT_S 900
#define EXTENSIONS_WAIT_MS 30000
#define SLOW_EXTENSIONS_WAIT_MS 120000

struct control {
    struct worker *worker;
    json_t *person; /* the actor who has taken over, or NULL */
    bool private;
    int64_t since_ms;
    struct call *help_call;
    json_t *help;
};

struct control *control_new(struct worker *worker)
{
    struct control *control = NEW(struct control);
    control->worker = worker;
    return control;
}

json_t *control_save(const struct control *control)
{
    return json_pack("{sO* sb sI}", "person", control->person, "private", control->private,
                     "since_ms", (json_int_t)control->since_ms);
}

void control_restore(struct control *control, const json_t *saved)
{
    control->person = json_incref(json_object_get(saved, "person"));
    control->private = json_get_boolean(saved, "private", false);
    cdp_set_private(control->worker->cdp, control->private);
    control->since_ms = json_get_integer(saved, "since_ms", 0);
    proxy_block_shell(control->worker->proxy, control->person);
}

bool control_held(const struct control *control)
{
    return control->person;
}

bool control_holds(const struct control *control, const struct token *token)
{
    return text_equal(json_get_string(control->person, "token_id", NULL), token->id);
}

bool control_private(const struct control *control)
{
    return control->private;
}

json_t *control_actor(const struct control *control)
{
    return control->person;
}

json_t *control_help(const struct control *control)
{
    return control->help;
}

json_t *control_to_json(const struct control *control)
{
    const char *agent = control->worker->order.session.subject;
    return json_pack("{ss ss? sO? so sb}", "kind", control->person ? "human" : "agent", "subject",
                     json_get_string(control->person, "subject", agent), "token_id",
                     json_object_get(control->person, "token_id"), "since",
                     json_time(MAX(control->since_ms, control->worker->started_ms)), "private",
                     control->private);
}

static bool refuse_while_held(const struct control *control, const char *way_out, struct error *err)
{
    return error_set(err, ERROR_HUMAN_IN_CONTROL, "%s has taken over; %s",
                     json_get_string(control->person, "subject", ""), way_out);
}

bool control_allows(const struct control *control, const struct token *token, unsigned flags,
                    struct error *err)
{
    if (control_holds(control, token) && !(flags & METHOD_RAW))
        return true;
    if (flags & METHOD_NEEDS_TAKEOVER)
        return error_set(err, ERROR_FORBIDDEN,
                         "only the person in control may; call takeover first");
    if ((control->person && flags & (METHOD_ACTS | METHOD_MANAGES)) ||
        (control->private && flags & METHOD_SEES))
        return refuse_while_held(control, "wait for the event control.handback", err);
    return !(flags & METHOD_ACTS) || token->role != ROLE_OPERATOR ||
           error_set(err, ERROR_FORBIDDEN, "an operator acts only in control; call takeover first");
}

/* Puts a new holder, or NULL for the agent, in place of the old one. */
static void control_pass(struct control *control, json_t *person, bool private)
{
    struct worker *worker = control->worker;
    /* What a person pasted in private, such as a password, is not left for the agent. */
    if (control->private)
        worker_tell_guest(worker, json_pack("{ss ss}", "op", "clipboard_set", "text", ""));
    if (control->private && !private)
        browser_disclose_page(worker);
    if (!control->person != !person)
        worker_tell_guest(worker, json_pack("{ss}", "op", person ? "freeze" : "thaw"));
    json_replace(&control->person, json_incref(person));
    control->private = private;
    cdp_set_private(worker->cdp, private);
    control->since_ms = clock_wall_ms();

    struct error why;
    if (person && !refuse_while_held(control, "connect again after the handback", &why))
        cdp_detach_all(worker->cdp, &why);
    proxy_block_shell(worker->proxy, person);
    extensions_update(worker->extensions);
    calls_check(worker->calls);
    settle_give_up(worker->settle);
    viewers_check_control(worker->viewers);
    worker_report(worker);
    worker_touch(worker);
}

static void on_input_released(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    json_auto_t *answer = json_pack("{so}", "controller", control_to_json(call->worker->control));
    call_on_result(call, answer, err);
}

/* The guest answers this after it has frozen or thawed the agent's processes. */
static void release_input(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_input_released};
    call_guest(call, "release_input", NULL, &OPS);
}

/* Control has passed even if an extension has not come back, of which the agent gets a notice. */
static void on_extensions(void *owner, const struct error *err)
{
    struct call *call = owner;
    timer_free(&call->timer);
    release_input(call);
}

/* A browser that hangs must not keep a person waiting for the answer. */
static void on_extensions_late(struct call *call)
{
    STEAL(call->free_state)(call->state);
    release_input(call);
}

static void finish_passing(struct call *call)
{
    bool is_slow = ISOLATION_TRAITS[call->worker->order.session.isolation].is_slow;
    if (extensions_hold_call(call, on_extensions))
        call_set_timer(call, is_slow ? SLOW_EXTENSIONS_WAIT_MS : EXTENSIONS_WAIT_MS,
                       on_extensions_late);
    else
        release_input(call);
}

void run_takeover(struct call *call)
{
    struct worker *worker = call->worker;
    struct control *control = worker->control;
    bool from_another = control->person && !control_holds(control, &call->caller);
    /* What the last person typed in private may still be on the screen. */
    bool private = json_get_boolean(call->params, "private", control->private) ||
                   (from_another && control->private);
    struct error err;
    if (from_another && !json_get_boolean(call->params, "force", false)) {
        refuse_while_held(control, "ask them to hand back, or pass \"force\": true", &err);
        call_fail(call, &err);
        return;
    }
    /* A full disk must not keep a person from stopping the agent. */
    events_frame(worker->events, &err);
    events_note(worker->events, "control.takeover", call->actor,
                json_pack("{sb sb}", "private", private, "force", from_another));
    control_pass(control, call->actor, private);
    /* Resume a paused session, or an agent could keep a person out by pausing it. */
    lifecycle_wake(worker->lifecycle, call->actor, NULL);
    events_frame(worker->events, &err);
    finish_passing(call);
}

void run_handback(struct call *call)
{
    struct worker *worker = call->worker;
    struct control *control = worker->control;
    json_t *note = json_object_get(call->params, "note");
    struct error err;
    bool allowed = true;
    if (!control->person && !control->help_call)
        allowed = error_set(&err, ERROR_WRONG_STATE, "nobody has taken over or asked for help");
    else if (control->person && !control_holds(control, &call->caller))
        allowed = refuse_while_held(control, "take over with \"force\": true first", &err);
    if (!allowed || !events_record(worker->events, "control.handback", call->actor,
                                   json_pack("{sO?}", "note", note), &err)) {
        call_fail(call, &err);
        return;
    }
    control_pass(control, NULL, false);
    events_frame(worker->events, &err);
    if (control->help_call)
        call_finish(control->help_call,
                    json_pack("{ss sO?}", "subject", call->caller.subject, "note", note));
    else
        worker_notice(worker, json_pack("{ss so}", "type", "control.handback", "message",
                                        json_sprintf("%s used the computer and handed it back%s%s",
                                                     call->caller.subject, note ? ": " : "",
                                                     note ? json_string_value(note) : "")));
    finish_passing(call);
}

static void on_help_over(void *state)
{
    struct control *control = state;
    control->help_call = NULL;
    json_decref(STEAL(control->help));
    events_note(control->worker->events, "help.ended", NULL, json_object());
    worker_report(control->worker);
}

/* Once someone has come, the agent waits for as long as they take. */
static void on_help_timeout(struct call *call)
{
    if (!control_held(call->worker->control))
        call_fail(call, ERROR(ERROR_TIMEOUT, "nobody came to help in time"));
}

void run_request_help(struct call *call)
{
    struct worker *worker = call->worker;
    struct control *control = worker->control;
    json_t *message = json_object_get(call->params, "message");
    struct error err;
    if (control->help_call) {
        call_fail(call, ERROR(ERROR_CONFLICT, "another request for help is waiting"));
        return;
    }
    if (!events_record(worker->events, "help.requested", call->actor,
                       json_pack("{sO}", "message", message), &err)) {
        call_fail(call, &err);
        return;
    }
    control->help_call = call;
    control->help = json_pack("{sO so}", "message", message, "since", json_time(clock_wall_ms()));
    call->state = control;
    call->free_state = on_help_over;
    call_set_timer(call, json_get_integer(call->params, "timeout_s", HELP_DEFAULT_S) * 1000,
                   on_help_timeout);
    worker_report(worker);
}
