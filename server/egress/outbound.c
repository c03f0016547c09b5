/* A request on its way from the guest to a site. */
#include "server/egress/passage.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/percent.h"
#include "common/text.h"
#include "server/egress/override.h"

#define HELD_BODY_MAX (8 * MIB)
#define HELD_BODIES_MAX (32 * MIB)
/* Of a body that is held only to be searched. The rest is searched as it streams. */
#define SEARCHED_BODY_MAX MIB

static bool read_connect(struct passage *passage, struct error *err)
{
    const struct http_message *request = &passage->exchange.request;
    struct endpoint to;
    if (passage->bound.port)
        return error_set(err, ERROR_BAD_REQUEST, "CONNECT cannot be nested");
    if (!endpoint_parse(request->target, strlen(request->target), HOST_FROM_WIRE, 0, &to, err))
        return false;
    passage->exchange.attempt.to = to;
    return true;
}

/* A site that does not resolve dot segments must still see the path that was judged. */
static char *target_for(const char *rest, const struct path *path)
{
    AUTO_BUFFER struct buffer target = {0};
    if (path->had_dot_segments) {
        percent_encode(&target, path->plain, PATH_PUNCTUATION);
        rest += strcspn(rest, "?#");
    } else if (rest[0] != '/') {
        buffer_put_u8(&target, '/');
    }
    buffer_append(&target, rest, strcspn(rest, "#"));
    return xstrdup(buffer_text(&target));
}

static bool read_request(struct passage *passage, struct error *err)
{
    struct exchange *exchange = &passage->exchange;
    const char *target = exchange->request.target;
    struct url url = {passage->decrypted, passage->bound, target};
    exchange->attempt.method = exchange->request.method;
    if (target[0] == '/' && !passage->bound.port)
        return error_set(err, ERROR_BAD_REQUEST, "this is a proxy, so give it a whole URL");
    if (http_message_count(&exchange->request, "Host") > 1)
        return error_set(err, ERROR_BAD_REQUEST, "there are two Host headers");
    if (strchr(target, '\t'))
        return error_set(err, ERROR_BAD_REQUEST, "the URL holds a tab");
    if ((target[0] != '/' && !url_parse(target, HOST_FROM_WIRE, &url, err)) ||
        !path_parse(url.rest, &exchange->attempt.path, err))
        return false;

    exchange->attempt.to = url.endpoint;
    exchange->secure = url.secure;
    exchange->target = target_for(url.rest, &exchange->attempt.path);
    exchange->expects_continue = http_message_is(&exchange->request, "Expect", "100-continue");
    return override_read_headers(exchange, err);
}

/* Inside a CONNECT, both the URL and the Host header must name what the CONNECT did. */
static bool stays_in_tunnel(const struct passage *passage)
{
    const struct exchange *exchange = &passage->exchange;
    const char *host = http_message_get(&exchange->request, "Host");
    struct endpoint named = passage->bound;
    return (!host || endpoint_parse(host, strlen(host), HOST_FROM_WIRE, passage->bound.port, &named,
                                    &(struct error){0})) &&
           endpoint_equal(&named, &passage->bound) &&
           endpoint_equal(&exchange->attempt.to, &passage->bound);
}

static void on_head(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    bool connect = text_equal(exchange->request.method, "CONNECT");
    struct error err;
    if (!(connect ? read_connect : read_request)(passage, &err))
        passage_refuse(passage, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
    else if (passage->deferred.kind)
        passage_turn_away(passage, passage->deferred.kind, passage->deferred.message);
    else if (passage->bound.port && !stays_in_tunnel(passage))
        passage_refuse(passage, REFUSAL_DENIED,
                       "The tunnel is to %s, but a request names another host.",
                       endpoint_format(&passage->bound, 0).text);
    else if (text_equal(exchange->request.method, "TRACE") ||
             text_equal(exchange->method_override, "TRACE"))
        passage_refuse(passage, REFUSAL_DENIED, "TRACE is never sent, because it echoes secrets.");
    else
        passage_enter(passage, PASSAGE_DECIDING);
}

void outbound_read_head(struct passage *passage)
{
    struct conduit *guest = passage->guest;
    const struct conduit *site = passage->upstream.conduit;
    if (site && (site->ended || site->input.length > 0))
        passage_hang_up(passage);
    if (conduit_congested(guest))
        return;

    struct error err;
    enum parse_status status =
        http_message_read_head(&passage->exchange.request, &guest->input, &err);
    if (status == PARSE_DONE)
        on_head(passage);
    else if (status == PARSE_ERROR)
        passage_refuse(passage, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
    else if (guest->ended)
        passage_enter(passage, PASSAGE_CLOSED);
}

/* Appends what has come of the body. False if the passage is over. */
static bool read_body(struct passage *passage, struct buffer *out)
{
    static const char CONTINUE[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct exchange *exchange = &passage->exchange;
    struct conduit *guest = passage->guest;
    if (exchange->expects_continue)
        conduit_write(guest, CONTINUE, strlen(CONTINUE));
    exchange->expects_continue = false;

    struct error err;
    if (http_message_read_body(&exchange->request, &guest->input, guest->ended, out, &err) !=
        PARSE_ERROR)
        return true;
    if (guest->ended)
        passage_enter(passage, PASSAGE_CLOSED);
    else
        passage_refuse(passage, REFUSAL_MALFORMED, "Malformed request: %s.", err.message);
    return false;
}

void outbound_hold(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    bool needed = admission_needs_body(passage);
    bool too_large = needed && exchange->request.length > HELD_BODY_MAX;
    AUTO_BUFFER struct buffer piece = {0};
    if (!too_large && !read_body(passage, &piece))
        return;
    if (passage->proxy->held_bytes + piece.length > HELD_BODIES_MAX)
        return passage_refuse(passage, REFUSAL_BUSY,
                              "Requests of 32 MiB in all are waiting already.");
    if (too_large ||
        !buffer_append_within(&exchange->body, piece.data, piece.length, HELD_BODY_MAX))
        return passage_refuse(passage, REFUSAL_TOO_LARGE,
                              "A request that needs approval or a secret may carry 8 MiB at most.");
    passage->proxy->held_bytes += piece.length;
    bool enough = !needed && (exchange->body.length >= SEARCHED_BODY_MAX ||
                              passage->proxy->held_bytes >= HELD_BODIES_MAX / 2);
    exchange->body_state = exchange->request.done ? BODY_HELD : BODY_BEGUN;
    if (exchange->request.done || enough)
        passage_enter(passage, PASSAGE_DECIDING);
}

/* Removes what would let a reply arrive in a form that cannot be searched, and says whether the
 * reply must come uncompressed. */
static bool keep_reply_legible(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    bool scrubbing = masking_applies(passage);
    if (scrubbing) {
        http_message_remove(&exchange->request, "Range");
        http_message_remove(&exchange->request, "Sec-WebSocket-Extensions");
    }
    if (!scrubbing && !(exchange->inspected && passage->from == EGRESS_FROM_SHELL))
        return false;
    http_message_remove(&exchange->request, "Accept-Encoding");
    return true;
}

static void write_head(struct passage *passage, struct buffer *out, bool uncompressed)
{
    const struct exchange *exchange = &passage->exchange;
    struct endpoint_text host =
        endpoint_format(&exchange->attempt.to, url_usual_port(exchange->secure));
    bool to_gateway = passage->upstream.speaks_to_gateway;
    buffer_printf(out, "%s %s%s%s HTTP/1.1\r\nHost: %s\r\n%s%s", exchange->request.method,
                  to_gateway ? "http://" : "", to_gateway ? host.text : "", exchange->target,
                  host.text, to_gateway ? passage->proxy->dialler.gateway_header : "",
                  uncompressed ? "Accept-Encoding: identity\r\n" : "");
    http_message_write_headers(&exchange->request, exchange->request.framing, out);
    buffer_append_text(out, "\r\n");
}

/* Puts the secrets in. False if the request is refused. */
static bool inject(struct passage *passage, struct buffer *body, json_t *used)
{
    struct exchange *exchange = &passage->exchange;
    const struct injector *injector = &passage->proxy->injector;
    struct injection injection = {&exchange->attempt, &exchange->request,  body,
                                  clock_wall_ms(),    &exchange->scrubber, used};
    if (!masking_applies(passage))
        return true;
    if (!masking_admits(passage, exchange->target, strlen(exchange->target), true) ||
        !masking_admits(passage, body->data, body->length, exchange->request.done))
        return false;

    exchange->scrubber.masks = &passage->proxy->masks;
    injector_teach(injector, &exchange->attempt.to.host, &exchange->scrubber);
    if (passage->upstream.plan.mode == DIAL_HTTPS)
        injector_apply(injector, &injection);
    struct error err;
    if (injector_check_filled(injector, &injection, &err))
        return true;
    passage_refuse(passage, REFUSAL_DENIED,
                   "%s %s://%s%.200s was not sent, so that the site counts no failed sign-in: %s.",
                   exchange->request.method, exchange->secure ? "https" : "http",
                   endpoint_format(&exchange->attempt.to, url_usual_port(exchange->secure)).text,
                   exchange->attempt.path.plain, err.message);
    return false;
}

void outbound_send_head(struct passage *passage)
{
    struct exchange *exchange = &passage->exchange;
    struct http_message *request = &exchange->request;
    http_message_strip_hops(request);
    http_message_remove(request, "Host");
    http_message_remove(request, "Expect");
    bool uncompressed = keep_reply_legible(passage);

    AUTO_BUFFER struct buffer body = {0}, out = {0};
    buffer_append(&body, exchange->body.data, exchange->body.length);
    passage_release_body(passage);
    json_auto_t *used = json_array();
    if (!inject(passage, &body, used))
        return;
    if (exchange->body_state == BODY_HELD) {
        request->framing = HTTP_FRAMING_LENGTH;
        request->length = body.length;
    }
    if (!passage_announce(passage, "egress.request",
                          json_pack("{ss sO*}", "rule", exchange->verdict.rule, "secrets",
                                    json_array_size(used) ? used : NULL)))
        return;

    write_head(passage, &out, uncompressed);
    http_message_write_body(request->framing, &body, false, &out);
    conduit_drain(passage->upstream.conduit, &out);
    http_message_expect(&exchange->response, request->method);
    passage_enter(passage, PASSAGE_FORWARDING);
}

void outbound_send_body(struct passage *passage)
{
    const struct http_message *request = &passage->exchange.request;
    AUTO_BUFFER struct buffer piece = {0}, framed = {0};
    if (request->done || conduit_congested(passage->upstream.conduit) ||
        !read_body(passage, &piece) ||
        !masking_admits(passage, piece.data, piece.length, request->done))
        return;
    http_message_write_body(request->framing, &piece, request->done, &framed);
    conduit_drain(passage->upstream.conduit, &framed);
}
