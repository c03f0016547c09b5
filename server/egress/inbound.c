/* A reply on its way from a site to the guest, or to the quarantine. */
#include "server/egress/passage.h"

#include "common/json.h"
#include "common/text.h"
#include "server/egress/sniff.h"

static void fail(struct passage *passage, const char *reason)
{
    passage_refuse(passage, REFUSAL_UNREACHABLE, "The reply from %s is unusable: %s.",
                   endpoint_format(&passage->exchange.attempt.to, 0).text, reason);
}

static bool is_compressed(const struct http_message *response)
{
    return http_message_count(response, "Content-Encoding") >
           http_message_is(response, "Content-Encoding", "identity");
}

static bool guest_stays(const struct exchange *exchange)
{
    return exchange->request.keep_alive && exchange->request.done;
}

static void send_head(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    struct http_message *response = &exchange->response;
    AUTO_BUFFER struct buffer head = {0};
    http_message_strip_hops(response);
    http_message_remove(response, "X-Deskbox-Error");
    buffer_printf(&head, "HTTP/1.1 %03u %s\r\n", response->status,
                  response->reason ? response->reason : "");
    http_message_write_headers(response, exchange->reply_framing, &head);
    if (!guest_stays(exchange) && !response->is_websocket)
        buffer_append_text(&head, "Connection: close\r\n");
    buffer_append_text(&head, "\r\n");
    conduit_drain(passage->guest, &head);
    exchange->replying = true;
}

static void switch_protocols(struct passage *passage)
{
    const struct exchange *exchange = &passage->exchange;
    if (!exchange->request.is_websocket || !exchange->response.is_websocket ||
        !exchange->request.done)
        return fail(passage, "it switches to a protocol that was not asked for");
    if (!scrubber_is_empty(&exchange->scrubber) &&
        http_message_get(&exchange->response, "Sec-WebSocket-Extensions"))
        return fail(passage, "it uses a WebSocket extension, which could hide a secret");
    send_head(passage);
    passage_enter(passage, PASSAGE_RELAYING);
}

static void on_head(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    const struct http_message *response = &exchange->response;
    masking_take_head(passage);
    if (response->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return switch_protocols(passage);
    if (response->status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED)
        return fail(passage, "an upstream proxy wants other credentials");
    if (!response->done && is_compressed(response) && !scrubber_is_empty(&exchange->scrubber))
        return fail(passage,
                    "it is compressed though it was asked not to be, and could hide a secret");

    if (response->framing == HTTP_FRAMING_LENGTH)
        exchange->reply_framing = HTTP_FRAMING_LENGTH;
    else if (!response->done && exchange->request.is_modern)
        exchange->reply_framing = HTTP_FRAMING_CHUNKED;
    exchange->sniffed = response->done || !exchange->inspected || exchange->verdict.releases ||
                        policy_releases_all_downloads(passage->proxy->policy);
    /* The first event of a stream may be a long time coming. */
    if ((exchange->sniffed && !exchange->reply_is_file) ||
        http_message_is(response, "Content-Type", "text/event-stream"))
        send_head(passage);
}

/* Says whether the final head is in and the body can follow. */
static bool read_head(struct passage *passage)
{
    struct http_message *response = &passage->exchange.response;
    struct conduit *site = passage->upstream.conduit;
    struct error err;
    enum parse_status status;
    while ((status = http_message_read_head(response, &site->input, &err)) == PARSE_DONE &&
           response->status / 100 == 1 && response->status != HTTP_STATUS_SWITCHING_PROTOCOLS)
        http_message_expect(response, passage->exchange.request.method);

    if (status == PARSE_DONE)
        on_head(passage);
    else if (status == PARSE_ERROR)
        fail(passage, err.message);
    else if (site->ended && passage->upstream.used)
        passage_enter(passage,
                      PASSAGE_CLOSED); /* whether to send it again is the client's choice */
    else if (site->ended)
        fail(passage, site->failed ? site->error.message : "the site closed the connection");
    return status == PARSE_DONE && passage->state == PASSAGE_FORWARDING;
}

/* What the browser saves reaches the quarantine through its spool, and it runs no script as a
 * program. So for the browser, only programs are taken here. */
static bool belongs_in_quarantine(const struct passage *passage, enum sniff kind)
{
    const struct http_message *response = &passage->exchange.response;
    return kind == SNIFF_PROGRAM ||
           (passage->from == EGRESS_FROM_SHELL &&
            (kind == SNIFF_SCRIPT || is_compressed(response) ||
             http_message_is(response, "Content-Disposition", "attachment")));
}

static json_t *lossy_or_null(const char *text)
{
    return text ? json_lossy_text(text) : json_null();
}

static bool start_diverting(struct passage *passage, struct error *err)
{
    struct exchange *exchange = &passage->exchange;
    AUTO_FREE char *name =
        sniff_file_name(http_message_get(&exchange->response, "Content-Disposition"));
    json_auto_t *details = passage_describe(
        passage, json_pack("{so so}", "name", lossy_or_null(name), "declared_type",
                           lossy_or_null(http_message_get(&exchange->response, "Content-Type"))));
    exchange->diverted = passage->proxy->ops->divert(passage->proxy->owner, details, err);
    return exchange->diverted;
}

static void divert(struct passage *passage, bool last)
{
    struct exchange *exchange = &passage->exchange;
    const struct proxy *proxy = passage->proxy;
    struct error err;
    if ((!exchange->diverted && !start_diverting(passage, &err)) ||
        (exchange->pending.length > 0 &&
         !proxy->ops->divert_write(proxy->owner, exchange->diverted, exchange->pending.data,
                                   exchange->pending.length, &err)))
        return passage_refuse(passage, REFUSAL_DENIED, "The file cannot be quarantined: %s.",
                              err.message);
    buffer_clear(&exchange->pending);
    if (!last)
        return;
    proxy->ops->divert_end(proxy->owner, STEAL(exchange->diverted), true);
    passage_turn_away(passage, REFUSAL_QUARANTINED,
                      "The reply is a program or an attachment, so it went to the quarantine.");
}

static void deliver(struct passage *passage, bool last)
{
    struct exchange *exchange = &passage->exchange;
    if (!exchange->replying)
        send_head(passage);
    AUTO_BUFFER struct buffer framed = {0};
    http_message_write_body(exchange->reply_framing, &exchange->pending, last, &framed);
    buffer_clear(&exchange->pending);
    conduit_drain(passage->guest, &framed);
    if (!last)
        return;

    passage->upstream.used = true;
    if (!exchange->response.keep_alive)
        passage_hang_up(passage);
    if (guest_stays(exchange))
        passage_reset(passage);
    else
        passage_enter(passage, PASSAGE_LINGERING);
}

void inbound_forward(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    struct conduit *site = passage->upstream.conduit;
    if (conduit_congested(passage->guest) || (!exchange->response.head_done && !read_head(passage)))
        return;

    AUTO_BUFFER struct buffer piece = {0};
    struct error err;
    enum parse_status status = http_message_read_body(&exchange->response, &site->input,
                                                      site->ended && !site->failed, &piece, &err);
    bool last = status == PARSE_DONE;
    if (status == PARSE_ERROR || (!last && site->failed))
        return fail(passage, status == PARSE_ERROR ? err.message : site->error.message);
    if (!masking_pass(passage, &piece, last))
        return;
    buffer_append(&exchange->pending, piece.data, piece.length);

    /* Until its head has gone, a file can be refused with a reason. */
    if (exchange->reply_is_file && !exchange->replying && !exchange->pending.length && !last)
        return;
    if (!exchange->sniffed) {
        enum sniff kind = sniff_body(exchange->pending.data, exchange->pending.length, last);
        if (kind == SNIFF_UNDECIDED)
            return;
        exchange->sniffed = true;
        if (belongs_in_quarantine(passage, kind))
            return divert(passage, last);
    }
    (exchange->diverted ? divert : deliver)(passage, last);
}
