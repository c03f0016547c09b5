#include "server/worker/approvals.h"

#include "common/clock.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/imaging/screenshot.h"
#include "server/worker/call.h"
#include "server/worker/control.h"
#include "server/worker/events.h"
#include "server/worker/runs.h"

#define ALLOWED_KEPT 256

struct approval {
    struct approvals *approvals;
    json_t *document;
    struct screenshot screen; /* at the moment of asking; empty in a private takeover */
    approval_fn *done;
    void (*read_body)(void *owner, struct buffer *out);
    void *owner;
    struct timer expiry;
    TAILQ_ENTRY(approval) in_approvals;
};

struct approvals {
    struct worker *worker;
    size_t asked, count;
    TAILQ_HEAD(, approval) pending;
    json_t *allowed; /* the latest ones, by id and oldest first, since they may yet fail */
};

struct approvals *approvals_new(struct worker *worker)
{
    struct approvals *approvals = NEW(struct approvals);
    approvals->worker = worker;
    approvals->allowed = json_object();
    TAILQ_INIT(&approvals->pending);
    return approvals;
}

size_t approvals_pending(const struct approvals *approvals)
{
    return approvals->count;
}

bool approvals_concern(const struct approvals *approvals, const char *url)
{
    const char *authority = strstr(url, "://");
    const struct approval *approval;
    TAILQ_FOREACH(approval, &approvals->pending, in_approvals) {
        const char *host = json_get_string(approval->document, "host", NULL);
        const char *rest = authority && host ? text_after(authority + strlen("://"), host) : NULL;
        if (rest && strchr(":/", *rest))
            return true;
    }
    return false;
}

const char *approval_id(const struct approval *approval)
{
    return json_get_string(approval->document, "id", "");
}

void approval_offer_body(struct approval *approval, void (*read)(void *owner, struct buffer *out))
{
    approval->read_body = read;
}

static void approvals_keep_allowed(struct approvals *approvals, const char *id, json_t *document)
{
    json_t *brief = json_copy(document);
    json_object_del(brief, "body");
    json_object_del(brief, "params");
    if (json_object_size(approvals->allowed) == ALLOWED_KEPT)
        json_object_del(approvals->allowed,
                        json_object_iter_key(json_object_iter(approvals->allowed)));
    json_object_set_new(approvals->allowed, id, brief);
}

void approvals_note_failure(struct approvals *approvals, const char *id, const char *message)
{
    json_t *document = json_incref(json_object_get(approvals->allowed, id));
    if (!document)
        return;
    json_object_del(approvals->allowed, id);
    json_object_set_new(document, "failure", json_lossy_text(message));
    events_note(approvals->worker->events, "approval.failed", NULL, document);
}

/* Records how it ended. `more` is stolen, and may be NULL. */
static json_t *approval_record(struct approval *approval, const char *state, json_t *actor,
                               json_t *more, struct error *err)
{
    json_auto_t *document = json_copy(approval->document);
    json_object_update_new(document, json_pack("{ss so sO?}", "state", state, "decided_at",
                                               json_time(clock_wall_ms()), "decided_by",
                                               json_object_get(actor, "subject")));
    json_object_update_new(document, more);
    return events_record(approval->approvals->worker->events, "approval.decided", actor,
                         json_incref(document), err)
               ? STEAL(document)
               : NULL;
}

static void approval_finish(struct approval *approval, struct decision decision)
{
    struct approvals *approvals = approval->approvals;
    TAILQ_REMOVE(&approvals->pending, approval, in_approvals);
    approvals->count--;
    worker_report(approvals->worker);
    worker_touch(approvals->worker);
    decision.approval = approval_id(approval);
    if (approval->done)
        approval->done(approval->owner, &decision);
    timer_free(&approval->expiry);
    buffer_free(&approval->screen.bytes);
    json_decref(approval->document);
    free(approval);
}

/* `reason` is NULL for one that has expired. */
static void approval_lapse(struct approval *approval, const char *reason, const struct error *why)
{
    struct error err;
    json_decref(approval_record(
        approval, reason ? "cancelled" : "expired", NULL,
        json_pack("{so*}", "reason", reason ? json_lossy_text(reason) : NULL), &err));
    approval_finish(approval,
                    (struct decision){why, .expired = !reason, .cancelled = reason != NULL});
}

void approval_cancel(struct approval *approval)
{
    approval->done = NULL;
    approval_lapse(approval, "the request was withdrawn", NULL);
}

void approvals_cancel_all(struct approvals *approvals, const char *reason)
{
    while (!TAILQ_EMPTY(&approvals->pending))
        approval_lapse(TAILQ_FIRST(&approvals->pending), reason,
                       ERROR(ERROR_POLICY_DENIED, "nobody approved it before %s", reason));
}

static void on_expiry(void *owner)
{
    approval_lapse(
        owner, NULL,
        ERROR(ERROR_POLICY_DENIED, "it needs a person's approval, and nobody decided in time"));
}

static bool approvals_have_room(const struct approvals *approvals, struct error *err)
{
    const struct worker *worker = approvals->worker;
    if (!worker->event_stream || worker->phase == WORKER_ENDED)
        return error_set(err, ERROR_POLICY_DENIED,
                         "it needs approval, and nobody can be asked now");
    return approvals->count < (size_t)worker->limits.pending_approvals ||
           error_set(err, ERROR_RATE_LIMITED,
                     "%zu approvals are pending already (limit pending_approvals)",
                     approvals->count);
}

static void notice_pending(struct worker *worker, const json_t *document)
{
    const char *host = json_get_string(document, "host", NULL);
    /* No notice for a call's own approval, which the agent is waiting on, nor for a request from a
     * person's browsing. */
    if (!host || control_held(worker->control))
        return;
    AUTO_FREE char *endpoint = xasprintf("%s:%d", host, (int)json_get_integer(document, "port", 0));
    worker_notice(worker, json_pack("{ss so sO}", "type", "approval.requested", "message",
                                    json_sprintf("%s is waiting for a person's approval",
                                                 json_get_string(document, "url", endpoint)),
                                    "approval", json_object_get(document, "id")));
}

struct approval *approval_ask(struct approvals *approvals, json_t *actor, json_t *details,
                              approval_fn *done, void *owner, struct error *err)
{
    struct worker *worker = approvals->worker;
    const char *session = worker->order.session.id;
    int64_t now = clock_wall_ms(), timeout_ms = policy_approval_timeout_s(worker->policy) * 1000LL;
    json_auto_t *document = json_pack(
        "{so ss ss sb sI so so sn sn}", "id", json_sprintf("%s-%zu", session, ++approvals->asked),
        "session", session, "state", "pending", "rememberable", false, "seq",
        (json_int_t)events_seq(worker->events) + 1, "created_at", json_time(now), "expires_at",
        json_time(now + timeout_ms), "decided_by", "note");
    json_object_update_new(document, details);
    if (!approvals_have_room(approvals, err) || !events_frame(worker->events, err) ||
        !events_record(worker->events, "approval.requested", actor, json_incref(document), err))
        return NULL;
    notice_pending(worker, document);

    struct approval *approval = NEW(struct approval);
    *approval = (struct approval){approvals, STEAL(document), .done = done, .owner = owner};
    if (!control_private(worker->control))
        screenshot_render(worker->encoder, &(struct screenshot_options){0}, NULL, &approval->screen,
                          err);
    timer_init(&approval->expiry, worker->loop, on_expiry, approval);
    timer_start(&approval->expiry, timeout_ms);
    TAILQ_INSERT_TAIL(&approvals->pending, approval, in_approvals);
    approvals->count++;
    worker_report(worker);
    return approval;
}

/* Fails the call if the approval that it names is not pending. */
static struct approval *approval_of(struct call *call)
{
    struct approval *approval;
    TAILQ_FOREACH(approval, &call->worker->approvals->pending, in_approvals)
        if (json_equal(json_object_get(approval->document, "id"),
                       json_object_get(call->params, "id")))
            return approval;
    call_fail(call, ERROR(ERROR_CONFLICT, "the approval is no longer pending"));
    return NULL;
}

void run_approval_decide(struct call *call)
{
    struct approval *approval = approval_of(call);
    if (!approval)
        return;
    bool allow = text_equal(json_get_string(call->params, "decision", NULL), "allow");
    bool remember = allow && json_object_get(call->params, "remember") &&
                    json_get_boolean(approval->document, "rememberable", false);
    const char *note = json_get_string(call->params, "note", NULL);
    struct error err;
    json_t *document =
        approval_record(approval, allow ? "allowed" : "denied", call->actor,
                        json_pack("{sb ss?}", "remembered", remember, "note", note), &err);
    if (!document) {
        call_fail(call, &err);
        return;
    }
    error_set(&err, ERROR_POLICY_DENIED, "%s denied it%s%s", call->caller.subject, note ? ": " : "",
              note ? note : "");
    /* Send the note as a notice if it was allowed, or if the note does not fit in the error. */
    if (note && (allow || !strstr(err.message, note)))
        worker_notice(call->worker, json_pack("{ss so sO}", "type", "approval.decided", "message",
                                              json_sprintf("%s %s it: %s", call->caller.subject,
                                                           allow ? "allowed" : "denied", note),
                                              "approval", json_object_get(document, "id")));
    if (allow)
        approvals_keep_allowed(approval->approvals, approval_id(approval), document);
    approval_finish(approval,
                    (struct decision){allow ? NULL : &err, .remember = remember, .note = note});
    call_finish(call, document);
}

void run_approval_screen(struct call *call)
{
    struct approval *approval = approval_of(call);
    if (approval && approval->screen.bytes.length == 0) {
        call_fail(call, ERROR(ERROR_NOT_FOUND, "it was asked during a private takeover"));
    } else if (approval) {
        raw_io_send(call->raw_io, "image/png", &approval->screen.bytes);
        call_finish(call, NULL);
    }
}

void run_approval_body(struct call *call)
{
    struct approval *approval = approval_of(call);
    if (approval && !approval->read_body) {
        call_fail(call, ERROR(ERROR_NOT_FOUND, "the approval shows no body"));
    } else if (approval) {
        AUTO_BUFFER struct buffer body = {0};
        approval->read_body(approval->owner, &body);
        raw_io_send(call->raw_io, "application/octet-stream", &body);
        call_finish(call, NULL);
    }
}
