/* From a request or CONNECT to an open connection: the verdict, a person's answer, the dial. */
#include "server/egress/passage.h"

#include "server/egress/override.h"

#define SHELL_BLOCKED "While a person has control, only the browser reaches the network."

static bool is_blocked(const struct passage *passage)
{
    return passage->from == EGRESS_FROM_SHELL && passage->proxy->shell_blocked;
}

static void judge(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    exchange->verdict = verdict_reach(passage->proxy->policy, &exchange->attempt);
    exchange->inspected = exchange->verdict.inspect || masking_applies(passage);
}

static void deny(struct passage *passage, const char *sequel)
{
    AUTO_BUFFER struct buffer why = {0};
    verdict_explain(&why, passage->proxy->policy, &passage->exchange.verdict,
                    &passage->exchange.attempt);
    passage_refuse(passage, REFUSAL_DENIED, "%s%s%s", buffer_text(&why), sequel[0] ? " " : "",
                   sequel);
}

static bool admits(void *owner, const struct address *address, struct error *err)
{
    const struct passage *passage = owner;
    const struct exchange *exchange = &passage->exchange;
    struct locality locality = {dial_is_own_address(address),
                                exchange->attempt.to.port == passage->proxy->own_port};
    return verdict_admits(passage->proxy->policy, &exchange->verdict, &exchange->attempt, address,
                          locality, err);
}

/* Whether the open connection leads where the current verdict would dial. */
static bool upstream_fits(struct passage *passage)
{
    const struct upstream *upstream = &passage->upstream;
    return endpoint_equal(&upstream->plan.to, &passage->exchange.attempt.to) &&
           address_equal(&upstream->plan.pin, &passage->exchange.verdict.pin) &&
           (!upstream->address.family || admits(passage, &upstream->address, &(struct error){0}));
}

static void use_upstream(struct passage *passage)
{
    (passage_is_tunnel(passage) ? tunnel_accept : outbound_send_head)(passage);
}

static void on_dialled(void *owner, const struct upstream *upstream, const struct error *err)
{
    struct passage *passage = owner;
    passage->dial = NULL;
    if (upstream) {
        passage->upstream = *upstream;
        upstream->conduit->on_change = passage_advance;
        upstream->conduit->owner = passage;
        if (passage_announce(passage, "egress.allowed",
                             json_pack("{ss ss sb}", "rule", passage->exchange.verdict.rule,
                                       "address", address_format(&upstream->address).text,
                                       "inspected", upstream->plan.mode == DIAL_HTTPS)))
            use_upstream(passage);
    } else {
        passage_refuse(passage,
                       err->code == ERROR_POLICY_DENIED ? REFUSAL_DENIED : REFUSAL_UNREACHABLE,
                       "%s", err->message);
    }
    passage_advance(passage);
}

static void connect_upstream(struct passage *passage)
{
    static const struct dial_ops OPS = {.admits = admits, .on_done = on_dialled};
    const struct exchange *exchange = &passage->exchange;
    const struct conduit *open = passage->upstream.conduit;
    struct dial_plan plan = {exchange->attempt.to, exchange->verdict.pin, DIAL_TUNNEL};
    if (!passage_is_tunnel(passage))
        plan.mode = exchange->secure ? DIAL_HTTPS : DIAL_HTTP;

    if (open && !open->ended && open->input.length == 0 &&
        passage->upstream.plan.mode == plan.mode && upstream_fits(passage))
        return use_upstream(passage);
    passage_hang_up(passage);
    passage->dial = dial_start(&passage->proxy->dialler, &plan, &OPS, passage);
    passage_enter(passage, PASSAGE_DIALLING);
}

void admission_answer(struct passage *passage, enum proxy_answer answer, const char *note)
{
    struct exchange *exchange = &passage->exchange;
    if (answer == PROXY_DENY) {
        AUTO_FREE char *no = note ? xasprintf("The answer was no: %s", note) : NULL;
        return deny(passage, no ? no : "The answer was no.");
    }
    if (answer == PROXY_CANCEL) {
        AUTO_FREE char *why = xasprintf("Nobody decided: %s.", note ? note : "it was withdrawn");
        return deny(passage, why);
    }
    if (answer == PROXY_EXPIRE)
        return deny(passage, "Nobody answered in time.");
    exchange->approved = true;
    if (!exchange->verdict.per_request && passage->from == EGRESS_FROM_SHELL)
        passage->approved = exchange->attempt.to;
    connect_upstream(passage);
}

static void ask(struct passage *passage)
{
    enum proxy_answer answer;
    const char *note = NULL;
    struct error err;
    if (question_recall(passage, &answer, &note))
        return admission_answer(passage, answer, note);
    /* A browser waits 30 s for a tunnel, but as long as a person needs for a reply. */
    if (passage_is_tunnel(passage) && passage->from == EGRESS_FROM_BROWSER)
        return tunnel_accept(passage);

    /* The site may close an idle connection just as an approved request goes out. */
    passage_hang_up(passage);
    if (question_ask(passage, &err))
        passage_enter(passage, PASSAGE_ASKING);
    else
        deny(passage, err.message);
}

bool admission_needs_body(const struct passage *passage)
{
    const struct exchange *exchange = &passage->exchange;
    return (exchange->verdict.action == EGRESS_ASK && exchange->verdict.per_request) ||
           (exchange->secure &&
            injector_needs_body(&passage->proxy->injector, &exchange->attempt, &exchange->request));
}

/* A secret's host must get none of a request that holds a mask or an unfilled placeholder. */
static bool must_hold_body(const struct passage *passage)
{
    const struct exchange *exchange = &passage->exchange;
    return !exchange->request.done &&
           (admission_needs_body(passage) ||
            (masking_applies(passage) && exchange->body_state != BODY_BEGUN));
}

/* Judges a POST again with its `_method`. False if it waits for its body, or has been refused. */
static bool judge_override(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    struct error err;
    if (!exchange->request.done && exchange->body_state != BODY_BEGUN) {
        passage_enter(passage, PASSAGE_HOLDING);
        return false;
    }
    if (!override_read_parameters(exchange, &err)) {
        passage_refuse(passage, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
        return false;
    }
    judge(passage);
    return true;
}

void admission_decide(struct passage *passage)
{
    const struct exchange *exchange = &passage->exchange;
    const struct verdict *verdict = &exchange->verdict;
    if (is_blocked(passage))
        return passage_refuse(passage, REFUSAL_DENIED, SHELL_BLOCKED);
    judge(passage);
    if (passage_is_tunnel(passage) && exchange->inspected)
        return tunnel_accept(passage); /* each request inside gets its own verdict */
    if (verdict->action != EGRESS_DENY && override_matters(exchange, passage->proxy->policy) &&
        !judge_override(passage))
        return;
    if (verdict->action == EGRESS_DENY)
        return deny(passage, "");

    /* Spare the person a question whose answer could not matter. */
    const struct address *known =
        verdict->pin.family ? &verdict->pin : &exchange->attempt.to.host.address;
    struct error err;
    if (verdict->action == EGRESS_ASK && known->family && !admits(passage, known, &err))
        passage_refuse(passage, REFUSAL_DENIED, "%s", err.message);
    else if (!passage_is_tunnel(passage) && must_hold_body(passage))
        passage_enter(passage, PASSAGE_HOLDING);
    else if (verdict->action == EGRESS_ASK)
        ask(passage);
    else
        connect_upstream(passage);
}

static void review_open(struct passage *passage)
{
    const struct exchange *exchange = &passage->exchange;
    struct exchange before = *exchange;
    judge(passage);
    bool allowed = exchange->verdict.action == EGRESS_ALLOW ||
                   (exchange->verdict.action == EGRESS_ASK && exchange->approved &&
                    exchange->verdict.per_request == before.verdict.per_request);
    bool needs_a_closer_look =
        (exchange->inspected && !before.inspected) ||
        (passage_is_tunnel(passage) && before.verdict.by_address && !exchange->verdict.by_address);

    if (is_blocked(passage))
        passage_refuse(passage, REFUSAL_DENIED, SHELL_BLOCKED);
    else if (!allowed)
        deny(passage, "The policy changed, so the connection was closed.");
    else if (needs_a_closer_look || !upstream_fits(passage))
        passage_enter(passage, PASSAGE_CLOSED);
}

void admission_review(struct passage *passage)
{
    passage->approved = (struct endpoint){0};
    if (passage->deferred.kind)
        return passage_enter(passage, PASSAGE_CLOSED);

    switch (passage->state) {
    case PASSAGE_ASKING:
    case PASSAGE_DIALLING: /* nothing has been sent, so start over */
        question_leave(passage);
        passage_hang_up(passage);
        passage->exchange.approved = false;
        return passage_enter(passage, PASSAGE_DECIDING);
    case PASSAGE_OPENING:
    case PASSAGE_FORWARDING:
    case PASSAGE_RELAYING:
        if (passage->upstream.conduit)
            review_open(passage);
        return;
    default:
        return passage_hang_up(passage);
    }
}
