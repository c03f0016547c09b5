#include "server/egress/passage.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>

#define EVENT_URL_MAX 2048
#define REFUSAL_MESSAGE_SIZE (10 * KIB) /* with room for a person's note */
#define HALF_CLOSED_MS 60000

/* How long a state may last. A person, a dial and a site that is slow to answer have no limit here.
 */
static const unsigned STATE_LIMITS_MS[PASSAGE_CLOSED + 1] = {
    [PASSAGE_IDLE] = 120000,
    [PASSAGE_HOLDING] = 120000,
    [PASSAGE_OPENING] = 30000,
    [PASSAGE_LINGERING] = 2000,
};

json_t *passage_describe(const struct passage *passage, json_t *extra)
{
    const struct exchange *exchange = &passage->exchange;
    const struct endpoint *to = exchange->attempt.to.port ? &exchange->attempt.to : &passage->bound;
    json_t *data = json_pack("{ss ss si}", "from", EGRESS_SOURCE_NAMES[passage->from], "host",
                             to->host.name, "port", to->port);
    if (exchange->target) {
        AUTO_FREE char *url =
            xasprintf("%s://%s%s", exchange->secure ? "https" : "http",
                      endpoint_format(to, url_usual_port(exchange->secure)).text, exchange->target);
        json_object_set_new(data, "method", json_string(exchange->request.method));
        json_object_set_new(data, "url", json_lossy(url, strlen(url)));
    }
    json_object_update_new(data, extra);
    scrubber_mask_json(&passage->proxy->scrubber, data);
    return data;
}

bool passage_report(const struct passage *passage, const char *type, json_t *extra)
{
    json_auto_t *data = passage_describe(passage, extra);
    const char *url = json_get_string(data, "url", "");
    if (strlen(url) > EVENT_URL_MAX)
        json_object_set_new(data, "url", json_lossy(url, EVENT_URL_MAX));
    return passage->proxy->ops->on_event(passage->proxy->owner, type, data);
}

bool passage_announce(struct passage *passage, const char *type, json_t *extra)
{
    if (passage_report(passage, type, extra))
        return true;
    passage_turn_away(passage, REFUSAL_DENIED,
                      "the session's replay cannot be written, so nothing may leave");
    return false;
}

void passage_hang_up(struct passage *passage)
{
    struct upstream upstream = passage->upstream;
    passage->upstream = (struct upstream){0};
    dial_cancel(STEAL(passage->dial));
    if (!upstream.conduit)
        return;
    json_auto_t *data = json_pack("{ss ss si sI sI}", "from", EGRESS_SOURCE_NAMES[passage->from],
                                  "host", upstream.plan.to.host.name, "port", upstream.plan.to.port,
                                  "sent", (json_int_t)upstream.conduit->sent, "received",
                                  (json_int_t)upstream.conduit->received);
    conduit_free(upstream.conduit);
    scrubber_mask_json(&passage->proxy->scrubber, data);
    passage->proxy->ops->on_event(passage->proxy->owner, "egress.closed", data);
}

void passage_release_body(struct passage *passage)
{
    passage->proxy->held_bytes -= passage->exchange.body.length;
    buffer_free(&passage->exchange.body);
}

static void end_exchange(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    question_leave(passage);
    if (exchange->diverted)
        passage->proxy->ops->divert_end(passage->proxy->owner, exchange->diverted, false);
    passage_release_body(passage);
    http_message_free(&exchange->request);
    http_message_free(&exchange->response);
    path_free(&exchange->attempt.path);
    scrubber_free(&exchange->scrubber);
    buffer_free(&exchange->pending);
    free(exchange->target);
    *exchange = (struct exchange){.attempt.from = passage->from};
}

void passage_enter(struct passage *passage, enum passage_state state)
{
    passage->state = state;
    if (STATE_LIMITS_MS[state])
        timer_start(&passage->timer, STATE_LIMITS_MS[state]);
    else
        timer_stop(&passage->timer);

    if (state == PASSAGE_LINGERING || state == PASSAGE_CLOSED) {
        question_leave(passage);
        passage_hang_up(passage);
    }
    if (state == PASSAGE_LINGERING)
        conduit_end(passage->guest);
}

void passage_reset(struct passage *passage)
{
    end_exchange(passage);
    http_message_expect(&passage->exchange.request, NULL);
    passage_enter(passage, PASSAGE_IDLE);
}

void passage_turn_away(struct passage *passage, enum refusal_kind kind, const char *message)
{
    const struct exchange *exchange = &passage->exchange;
    bool browser = passage->from == EGRESS_FROM_BROWSER;
    if (exchange->replying)
        return passage_enter(passage, PASSAGE_CLOSED);

    /* A browser shows nothing of a refused CONNECT, so let it in and refuse its request. */
    if (browser && passage_is_tunnel(passage) && exchange->attempt.to.port &&
        kind != REFUSAL_BUSY) {
        passage->deferred.kind = kind;
        passage->deferred.message = xstrdup(message);
        question_leave(passage);
        passage_hang_up(passage);
        return tunnel_accept(passage);
    }
    AUTO_BUFFER struct buffer response = {0};
    refusal_write(&response, kind, message,
                  text_equal(exchange->request.method, "HEAD") ? REFUSAL_AS_HEAD
                  : browser                                    ? REFUSAL_AS_PAGE
                                                               : REFUSAL_AS_TEXT);
    conduit_drain(passage->guest, &response);
    passage_enter(passage, PASSAGE_LINGERING);
}

void passage_refuse(struct passage *passage, enum refusal_kind kind, const char *format, ...)
{
    char message[REFUSAL_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_make_printable(message);

    const char *rule = passage->exchange.verdict.rule;
    passage_report(passage, kind == REFUSAL_UNREACHABLE ? "egress.failed" : "egress.denied",
                   json_pack("{ss ss?}", "message", message, "rule", rule[0] ? rule : NULL));
    passage_turn_away(passage, kind, message);
}

static void destroy(struct passage *passage)
{
    end_exchange(passage);
    TAILQ_REMOVE(&passage->proxy->passages, passage, link);
    passage->proxy->passage_count--;
    conduit_free(passage->guest);
    timer_free(&passage->timer);
    free(passage->deferred.message);
    free(passage);
}

static void step(struct passage *passage)
{
    struct conduit *guest = passage->guest;
    /* What a tunnel's guest wrote before it closed is still due to the site. */
    if (guest->failed || (guest->deaf && passage->state != PASSAGE_RELAYING))
        passage_enter(passage, PASSAGE_CLOSED);

    switch (passage->state) {
    case PASSAGE_IDLE:
        return outbound_read_head(passage);
    case PASSAGE_DECIDING:
        return admission_decide(passage);
    case PASSAGE_HOLDING:
        return outbound_hold(passage);
    case PASSAGE_OPENING:
        return tunnel_open(passage);
    case PASSAGE_RELAYING:
        return tunnel_relay(passage);
    case PASSAGE_FORWARDING:
        outbound_send_body(passage);
        if (passage->state == PASSAGE_FORWARDING)
            inbound_forward(passage);
        return;
    case PASSAGE_LINGERING:
        buffer_clear(&guest->input);
        /* fall through */
    case PASSAGE_ASKING: /* a request whose sender gave up must not be sent later */
        if (guest->ended)
            passage_enter(passage, PASSAGE_CLOSED);
        return;
    case PASSAGE_DIALLING:
    case PASSAGE_CLOSED:
        return;
    }
}

void passage_advance(void *owner)
{
    struct passage *passage = owner;
    enum passage_state before;
    do {
        before = passage->state;
        step(passage);
    } while (passage->state != before);
    if (passage->state == PASSAGE_CLOSED)
        return destroy(passage);

    conduit_refresh(passage->guest);
    conduit_refresh(passage->upstream.conduit);
    /* A guest that has only stopped writing looks the same as one that has left. */
    if (passage->guest->ended && !STATE_LIMITS_MS[passage->state])
        timer_start(&passage->timer, HALF_CLOSED_MS);
}

static void on_expired(void *owner)
{
    passage_enter(owner, PASSAGE_CLOSED);
    passage_advance(owner);
}

/* Browsers keep connections for later, which must not crowd out those wanted now. */
static bool close_an_idle_one(struct proxy *proxy)
{
    struct passage *passage;
    TAILQ_FOREACH(passage, &proxy->passages, link) {
        if (passage->state == PASSAGE_LINGERING ||
            (passage->state == PASSAGE_IDLE && passage->upstream.used &&
             passage->guest->input.length == 0)) {
            on_expired(passage);
            return true;
        }
    }
    return false;
}

void passage_start(struct proxy *proxy, struct stream *stream, enum egress_source from)
{
    bool full = false;
    while (!full && proxy->passage_count >= proxy->passage_limit)
        full = !close_an_idle_one(proxy);
    struct passage *passage = NEW(struct passage);
    *passage = (struct passage){.proxy = proxy, .from = from};
    passage->guest = conduit_over_stream(stream, passage_advance, passage);
    timer_init(&passage->timer, proxy->loop, on_expired, passage);
    TAILQ_INSERT_TAIL(&proxy->passages, passage, link);
    proxy->passage_count++;
    passage_reset(passage);
    if (full)
        passage_refuse(passage, REFUSAL_BUSY,
                       "The session has %zu connections open (limit egress_connections).",
                       proxy->passage_limit);
}
