#include "server/worker/egress.h"

#include "common/text.h"
#include "policy/document.h"
#include "policy/policy.h"
#include "server/worker/approvals.h"
#include "server/worker/browser.h"
#include "server/worker/calls.h"
#include "server/worker/control.h"
#include "server/worker/daemon_request.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/events.h"
#include "server/worker/extensions.h"
#include "server/worker/runs.h"
#include "server/worker/secrets.h"

static bool on_event(void *owner, const char *type, json_t *data)
{
    struct worker *worker = owner;
    json_t *shown = json_copy(data);
    if (control_private(worker->control))
        json_object_del(shown, "url");
    struct error err;
    bool recorded = events_record(worker->events, type, NULL, shown, &err);
    const char *approval = json_get_string(data, "approval", NULL);
    if (approval && (text_equal(type, "egress.denied") || text_equal(type, "egress.failed")))
        approvals_note_failure(worker->approvals, approval, json_get_string(data, "message", ""));
    if (!control_held(worker->control) &&
        (text_equal(type, "egress.denied") || text_equal(type, "egress.failed") ||
         text_equal(type, "secret.masked")))
        worker_notice(worker, json_pack("{ss sO* sO* sO*}", "type", type, "message",
                                        json_object_get(data, "message"), "host",
                                        json_object_get(data, "host"), "rule",
                                        json_object_get(data, "rule")));
    return recorded;
}

static void on_decided(void *question, const struct decision *decision)
{
    if (decision->cancelled)
        proxy_answer(question, PROXY_CANCEL, decision->refusal->message);
    else if (decision->refusal)
        proxy_answer(question, decision->expired ? PROXY_EXPIRE : PROXY_DENY, decision->note);
    else
        proxy_answer(question, decision->remember ? PROXY_ALLOW_AND_REMEMBER : PROXY_ALLOW, NULL);
}

static void hide_what_was_typed(json_t *details)
{
    const char *url = json_get_string(details, "url", NULL);
    if (url)
        json_object_set_new(details, "url", json_stringn(url, strcspn(url, "?")));
    json_object_del(details, "body");
    json_object_del(details, "body_sha256");
}

static void read_body(void *question, struct buffer *out)
{
    proxy_question_body(question, out);
}

static void *ask(void *owner, struct proxy_question *question, json_t *details, struct error *err)
{
    struct worker *worker = owner;
    json_t *shown = json_copy(details);
    json_object_set(shown, "rememberable", json_object_get(details, "can_remember"));
    json_object_del(shown, "can_remember");
    if (control_private(worker->control))
        hide_what_was_typed(shown);
    json_object_set(shown, "controller",
                    json_object_get(control_actor(worker->control), "subject"));
    bool shows_body = json_object_get(shown, "body");
    struct approval *approval =
        approval_ask(worker->approvals, NULL, shown, on_decided, question, err);
    if (approval)
        proxy_question_set_id(question, approval_id(approval));
    if (approval && shows_body)
        approval_offer_body(approval, read_body);
    return approval;
}

static void cancel(void *owner, void *approval)
{
    approval_cancel(approval);
}

static void *divert(void *owner, json_t *details, struct error *err)
{
    struct worker *worker = owner;
    struct download_origin origin = {
        .name = json_get_string(details, "name", NULL),
        .url = json_get_string(details, "url", NULL),
        .declared_type = json_get_string(details, "declared_type", NULL),
        .source = json_get_string(details, "from", "shell"),
    };
    return download_writer_new(worker->downloads, &origin, err);
}

static bool divert_write(void *owner, void *writer, const void *data, size_t size,
                         struct error *err)
{
    return download_writer_write(writer, data, size, err);
}

static void divert_end(void *owner, void *writer, bool complete)
{
    struct error err;
    if (complete)
        json_decref(download_writer_finish(writer, &err));
    else
        download_writer_abort(writer, "the transfer was cut short");
}

bool egress_open(struct worker *worker, struct error *err)
{
    static const struct proxy_ops OPS = {on_event, ask, cancel, divert, divert_write, divert_end};
    const struct order *order = &worker->order;
    struct proxy_config config = {
        .policy = worker->policy,
        .secrets = order->policy.secrets,
        .authority_pem = order->authority,
        .upstream_ca = order->upstream_ca,
        .upstream_proxy = order->upstream_proxy,
        .own_port = (uint16_t)order->own_port,
        .connections = (size_t)worker->limits.egress_connections,
    };
    worker->proxy = proxy_new(worker->loop, &config, &OPS, worker, err);
    if (worker->proxy)
        secrets_take(worker, config.secrets);
    return worker->proxy;
}

void egress_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    proxy_accept(worker->proxy, stream, head);
}

void run_policy_get(struct call *call)
{
    call_finish(call, policy_to_json(call->worker->policy));
}

static void on_policy_applied(void *owner, const struct error *err)
{
    struct call *call = owner;
    json_auto_t *policy = policy_to_json(call->worker->policy);
    call_on_result(call, policy, err);
}

static void on_configured(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    call->guest = NULL;
    if (err || !extensions_hold_call(call, on_policy_applied))
        on_policy_applied(call, err);
}

void run_policy_set(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_configured};
    struct worker *worker = call->worker;
    AUTO_SESSION_POLICY struct session_policy given = {0};
    session_policy_read(&given, call->params);
    struct error err;
    AUTO_POLICY struct policy *policy =
        policy_parse_behind(given.document, worker->order.session.firewall, &err);
    if (!policy ||
        !events_record(worker->events, "policy.changed", call->actor,
                       json_pack("{ss? sO}", "name", given.name, "policy", given.document), &err) ||
        !proxy_set_policy(worker->proxy, policy, given.secrets, &err)) {
        call_fail(call, &err);
        return;
    }
    policy_unref(worker->policy);
    worker->policy = policy_ref(policy);
    session_policy_read(&worker->order.policy, call->params);
    secrets_take(worker, given.secrets);
    secrets_tell_guest(worker);
    calls_check(worker->calls);
    extensions_check_policy(worker->extensions);
    browser_check_policy(worker);
    worker_report(worker);

    json_auto_t *settings = json_pack("{sb sb}", "shell", policy_allows_shell(policy), "sudo",
                                      policy_allows_sudo(policy));
    call_guest(call, "configure", settings, &OPS);
}

/* The lists meet the policy as it was given, so that nothing is left of the last ones. */
static bool set_firewall(struct call *call, struct error *err)
{
    struct worker *worker = call->worker;
    struct order *order = &worker->order;
    /* Whoever gives neither is more likely asking what they are than opening everything. */
    if (json_object_size(call->params) == 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "give allow or deny; to clear them, allow \"*\". The session's "
                         "description shows the lists that it has");
    AUTO_POLICY struct policy *policy =
        policy_parse_behind(order->policy.document, call->params, err);
    if (!policy || !proxy_set_policy(worker->proxy, policy, order->policy.secrets, err))
        return false;
    policy_unref(worker->policy);
    worker->policy = STEAL(policy);
    json_replace(&order->session.firewall, json_copy(call->params));
    worker_report(worker);
    return true;
}

static void on_firewall_permit(void *owner, json_t *result, const struct error *refusal)
{
    struct call *call = owner;
    struct error err;
    call_on_result(call, call->params, refusal || set_firewall(call, &err) ? refusal : &err);
}

void run_firewall(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_firewall_permit};
    daemon_request_ask(call, "permit", &OPS);
}
