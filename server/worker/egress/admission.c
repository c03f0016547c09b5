/* Decides whether a request or CONNECT may go out: asks the policy, then a person if the policy
 * says so, and then connects to the site. */
#include "server/worker/egress/connection.h"

#include "server/worker/egress/override.h"

#define SHELL_BLOCKED "While a person has control, only the browser reaches the network."

static bool is_blocked(const struct connection *connection)
{
    return connection->from == EGRESS_FROM_SHELL && connection->proxy->shell_blocked;
}

static void judge(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    exchange->verdict = verdict_reach(connection->proxy->policy, &exchange->attempt);
    exchange->inspected =
        !connection->ssh && (exchange->verdict.inspect || masking_applies(connection));
}

static void deny(struct connection *connection, const char *sequel)
{
    AUTO_BUFFER struct buffer why = {0};
    verdict_explain(&why, connection->proxy->policy, &connection->exchange.verdict,
                    &connection->exchange.attempt);
    connection_refuse(connection, REFUSAL_DENIED, "%s%s%s", buffer_text(&why), sequel[0] ? " " : "",
                      sequel);
}

static bool admits(void *owner, const struct address *address, struct error *err)
{
    const struct connection *connection = owner;
    const struct exchange *exchange = &connection->exchange;
    struct locality locality = {dial_is_own_address(address),
                                exchange->attempt.to.port == connection->proxy->dialler.own_port};
    return verdict_admits(connection->proxy->policy, &exchange->verdict, &exchange->attempt,
                          address, locality, err);
}

/* Whether the open upstream goes the way that the current verdict would dial. */
static bool upstream_fits(struct connection *connection)
{
    const struct upstream *upstream = &connection->upstream;
    return upstream->route == connection->proxy->dialler.route &&
           endpoint_equal(&upstream->plan.to, &connection->exchange.attempt.to) &&
           address_equal(&upstream->plan.pin, &connection->exchange.verdict.pin) &&
           (!upstream->address.family ||
            admits(connection, &upstream->address, &(struct error){0}));
}

static void use_upstream(struct connection *connection)
{
    (connection_is_tunnel(connection) ? tunnel_accept : outbound_send_head)(connection);
}

static void on_dialled(void *owner, const struct upstream *upstream, const struct error *err)
{
    struct connection *connection = owner;
    connection->dial = NULL;
    if (upstream) {
        connection->upstream = *upstream;
        upstream->transport->on_change = connection_advance;
        upstream->transport->owner = connection;
        AUTO_FREE char *via = upstream->gateway ? upstream_proxy_url(upstream->gateway) : NULL;
        if (connection_announce(connection, "egress.allowed",
                                json_pack("{ss ss sb ss*}", "rule",
                                          connection->exchange.verdict.rule, "address",
                                          address_format(&upstream->address).text, "inspected",
                                          upstream->plan.mode == DIAL_HTTPS, "via", via)))
            use_upstream(connection);
    } else {
        connection_refuse(connection,
                          err->code == ERROR_POLICY_DENIED ? REFUSAL_DENIED : REFUSAL_UNREACHABLE,
                          "%s", err->message);
    }
    connection_advance(connection);
}

static void connect_upstream(struct connection *connection)
{
    static const struct dial_ops OPS = {.admits = admits, .on_done = on_dialled};
    const struct exchange *exchange = &connection->exchange;
    const struct transport *open = connection->upstream.transport;
    struct dial_plan plan = {exchange->attempt.to, exchange->verdict.pin, DIAL_TUNNEL};
    if (!connection_is_tunnel(connection))
        plan.mode = exchange->secure ? DIAL_HTTPS : DIAL_HTTP;

    if (open && !open->ended && open->input.length == 0 &&
        connection->upstream.plan.mode == plan.mode && upstream_fits(connection))
        return use_upstream(connection);
    connection_close_upstream(connection);
    pool_connect(connection, &plan, &OPS);
    connection_enter(connection, CONNECTION_DIALLING);
}

void admission_answer(struct connection *connection, enum proxy_answer answer, const char *note)
{
    struct exchange *exchange = &connection->exchange;
    if (answer == PROXY_DENY) {
        AUTO_FREE char *no = note ? xasprintf("The answer was no: %s", note) : NULL;
        return deny(connection, no ? no : "The answer was no.");
    }
    if (answer == PROXY_CANCEL) {
        AUTO_FREE char *why = xasprintf("Nobody decided: %s.", note ? note : "it was withdrawn");
        return deny(connection, why);
    }
    if (answer == PROXY_EXPIRE)
        return deny(connection, "Nobody answered in time.");
    exchange->approved = true;
    if (!exchange->verdict.per_request && connection->from == EGRESS_FROM_SHELL)
        connection->approved = exchange->attempt.to;
    connect_upstream(connection);
}

static void ask(struct connection *connection)
{
    enum proxy_answer answer;
    const char *note = NULL;
    struct error err;
    if (question_recall(connection, &answer, &note))
        return admission_answer(connection, answer, note);
    /* A browser gives up on a CONNECT after 30 s but waits longer for a reply, so accept the tunnel
     * and ask about the request inside it. */
    if (connection_is_tunnel(connection) && connection->from == EGRESS_FROM_BROWSER)
        return tunnel_accept(connection);

    /* Do not keep an idle upstream: the site could close it just as the approved request is
     * sent. */
    connection_close_upstream(connection);
    if (question_ask(connection, &err))
        connection_enter(connection, CONNECTION_ASKING);
    else
        deny(connection, err.message);
}

bool admission_needs_body(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    return (exchange->verdict.action == EGRESS_ASK && exchange->verdict.per_request) ||
           (exchange->secure && injector_needs_body(&connection->proxy->injector,
                                                    &exchange->attempt, &exchange->request));
}

/* A body is held so that a secret's host gets no part of a request that turns out to contain a mask
 * or an unfilled placeholder. */
static bool must_hold_body(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    return !exchange->request.done &&
           (admission_needs_body(connection) ||
            (masking_applies(connection) && exchange->body_state != BODY_BEGUN));
}

/* Judges a POST again with its `_method`. False if it waits for its body, or has been refused. */
static bool judge_override(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    struct error err;
    if (!exchange->request.done && exchange->body_state != BODY_BEGUN) {
        connection_enter(connection, CONNECTION_HOLDING);
        return false;
    }
    if (!override_read_parameters(exchange, &err)) {
        connection_refuse(connection, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
        return false;
    }
    judge(connection);
    return true;
}

void admission_decide(struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    const struct verdict *verdict = &exchange->verdict;
    if (is_blocked(connection))
        return connection_refuse(connection, REFUSAL_DENIED, SHELL_BLOCKED);
    judge(connection);
    /* To a program that knows of no proxy, a tunnel that is accepted is a port that is open. */
    bool closed_port =
        connection->transparent && verdict->action == EGRESS_DENY && !verdict->exceptions;
    if (connection_is_tunnel(connection) && exchange->inspected && !closed_port)
        return tunnel_accept(connection); /* each request inside gets its own verdict */
    if (verdict->action != EGRESS_DENY && override_matters(exchange, connection->proxy->policy) &&
        !judge_override(connection))
        return;
    if (verdict->action == EGRESS_DENY)
        return deny(connection, "");

    /* Do not ask a person about an address that would be refused anyway. */
    const struct address *known =
        verdict->pin.family ? &verdict->pin : &exchange->attempt.to.host.address;
    struct error err;
    if (verdict->action == EGRESS_ASK && known->family && !admits(connection, known, &err))
        connection_refuse(connection, REFUSAL_DENIED, "%s", err.message);
    else if (!connection_is_tunnel(connection) && must_hold_body(connection))
        connection_enter(connection, CONNECTION_HOLDING);
    else if (verdict->action == EGRESS_ASK)
        ask(connection);
    else
        connect_upstream(connection);
}

static void review_open(struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    struct exchange before = *exchange;
    judge(connection);
    bool allowed = exchange->verdict.action == EGRESS_ALLOW ||
                   (exchange->verdict.action == EGRESS_ASK && exchange->approved &&
                    exchange->verdict.per_request == before.verdict.per_request);
    bool needs_inspection = (exchange->inspected && !before.inspected) ||
                            (connection_is_tunnel(connection) && before.verdict.any_protocol &&
                             !exchange->verdict.any_protocol);

    if (is_blocked(connection))
        connection_refuse(connection, REFUSAL_DENIED, SHELL_BLOCKED);
    else if (!allowed)
        deny(connection, "The policy changed, so the connection was closed.");
    else if (needs_inspection || !upstream_fits(connection))
        connection_enter(connection, CONNECTION_CLOSED);
}

void admission_review(struct connection *connection)
{
    connection->approved = (struct endpoint){0};
    pool_review(connection);
    if (connection->deferred.kind)
        return connection_enter(connection, CONNECTION_CLOSED);

    switch (connection->state) {
    case CONNECTION_ASKING:
    case CONNECTION_DIALLING: /* nothing has been sent, so start over */
        question_leave(connection);
        connection_close_upstream(connection);
        connection->exchange.approved = false;
        return connection_enter(connection, CONNECTION_DECIDING);
    case CONNECTION_OPENING:
    case CONNECTION_FORWARDING:
    case CONNECTION_RELAYING:
        if (connection->upstream.transport)
            review_open(connection);
        return;
    default:
        return connection_close_upstream(connection);
    }
}
