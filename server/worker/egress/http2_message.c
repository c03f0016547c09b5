#include "server/worker/egress/http2_message.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/egress/http2_stream.h"

#include <inttypes.h>

#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define WEBSOCKET_KEY_SIZE 16
#define WEBSOCKET_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455, section 1.3 */

static const char *pseudo(const struct http2_stream *stream, const char *name)
{
    const char *value = http_message_get(&stream->head, name);
    return value ? value : "";
}

/* HTTP/2 may send each cookie as a header of its own, and HTTP/1.1 may not. */
static void spell_headers(const struct http_message *fields, struct buffer *out)
{
    AUTO_BUFFER struct buffer cookies = {0};
    for (size_t i = 0; i < fields->header_count; i++) {
        const struct http_header *header = &fields->headers[i];
        if (text_equal(header->name, "cookie"))
            buffer_printf(&cookies, "%s%s", cookies.length ? "; " : "", header->value);
        else if (header->name[0] != ':')
            buffer_printf(out, "%s: %s\r\n", header->name, header->value);
    }
    if (cookies.length > 0)
        buffer_printf(out, "cookie: %s\r\n", buffer_text(&cookies));
}

static void spell_base64(struct buffer *out, const char *name, const void *bytes, size_t size)
{
    buffer_printf(out, "%s: ", name);
    crypto_base64_encode(out, bytes, size);
    buffer_append_text(out, "\r\n");
}

static bool has_no_body(const struct http2_stream *stream)
{
    return stream->finished && stream->transport.received == 0 &&
           stream->trailers.header_count == 0;
}

/* :scheme is not read: the connection decides how the site is reached. */
static bool spell_request(struct http2_stream *stream, struct buffer *out, struct error *err)
{
    const char *method = pseudo(stream, ":method"), *path = pseudo(stream, ":path");
    const char *authority = pseudo(stream, ":authority"), *protocol = pseudo(stream, ":protocol");
    stream->is_websocket = strcasecmp(protocol, "websocket") == 0;
    if (text_equal(method, "CONNECT") && !stream->is_websocket)
        return error_set(err, ERROR_BAD_REQUEST, "in HTTP/2, CONNECT can open only a WebSocket");
    if (path[0] != '/' || strpbrk(path, " \t"))
        return error_set(err, ERROR_BAD_REQUEST, "the path must start with / and hold no space");

    buffer_printf(out, "%s %s HTTP/1.1\r\n", stream->is_websocket ? "GET" : method, path);
    /* If a Host header names another host, there are now two, and the request is refused. */
    if (authority[0] && strcasecmp(authority, pseudo(stream, "host")) != 0)
        buffer_printf(out, "Host: %s\r\n", authority);
    if (stream->is_websocket) {
        uint8_t key[WEBSOCKET_KEY_SIZE];
        crypto_random(key, sizeof(key));
        http_message_remove(&stream->head, "Sec-WebSocket-Key");
        spell_base64(out, "Sec-WebSocket-Key", key, sizeof(key));
        buffer_append_text(out, UPGRADE);
        stream->transport.ended |= stream->finished;
    } else if (!http_message_get(&stream->head, "Content-Length")) {
        if (!has_no_body(stream))
            buffer_append_text(out, "Transfer-Encoding: chunked\r\n");
        else if (text_equal(method, "POST") || text_equal(method, "PUT"))
            buffer_append_text(out, "Content-Length: 0\r\n"); /* or some sites answer 411 */
    }
    return true;
}

static void spell_response(struct http2_stream *stream, struct buffer *out)
{
    uint64_t status = 0;
    text_to_unsigned(pseudo(stream, ":status"), 999, &status);
    stream->is_websocket = stream->is_websocket && status / 100 == 2;
    if (stream->is_websocket)
        status = HTTP_STATUS_SWITCHING_PROTOCOLS;
    const char *reason = http_status_str((enum http_status)status);
    buffer_printf(out, "HTTP/1.1 %03" PRIu64 " %s\r\n", status, reason[0] == '<' ? "" : reason);
    if (!stream->is_websocket)
        return;

    AUTO_FREE char *proof = xasprintf("%s" WEBSOCKET_GUID, stream->websocket_key);
    uint8_t digest[SHA_DIGEST_LENGTH] = {0};
    EVP_Digest(proof, strlen(proof), digest, NULL, EVP_sha1(), NULL);
    http_message_remove(&stream->head, "Sec-WebSocket-Accept");
    spell_base64(out, "Sec-WebSocket-Accept", digest, sizeof(digest));
    buffer_append_text(out, UPGRADE);
}

enum parse_status http2_read_head(struct transport *transport, struct http_message *message,
                                  struct error *err)
{
    struct http2_stream *stream = transport->http2;
    AUTO_BUFFER struct buffer text = {0};
    if (!stream->has_head)
        return PARSE_NEED_MORE;
    if (http_message_get(&stream->head, ":status"))
        spell_response(stream, &text);
    else if (!spell_request(stream, &text, err))
        return PARSE_ERROR;
    spell_headers(&stream->head, &text);
    buffer_append_text(&text, "\r\n");
    http_message_free(&stream->head);
    if (http_message_read_head(message, &text, err) != PARSE_DONE)
        return PARSE_ERROR;

    message->keep_alive = false; /* a stream carries one exchange */
    if (has_no_body(stream))
        message->done = true;
    else if (message->status && !message->answers_head && message->framing == HTTP_FRAMING_LENGTH &&
             message->status != HTTP_STATUS_NOT_MODIFIED && !stream->is_websocket)
        message->done = false; /* trailers may follow a body of no length */
    message->is_bodiless = message->done;
    return PARSE_DONE;
}

enum parse_status http2_read_body(struct transport *transport, struct http_message *message,
                                  struct buffer *out, struct error *err)
{
    struct http2_stream *stream = transport->http2;
    if (message->done)
        return PARSE_DONE;
    /* nghttp2 checks this too. A byte too many would start another request at an HTTP/1.1 site. */
    stream->body_read += transport->input.length;
    if (message->framing == HTTP_FRAMING_LENGTH &&
        (stream->finished ? stream->body_read != message->length
                          : stream->body_read > message->length)) {
        error_set(err, ERROR_BAD_REQUEST, "the body is not as long as its Content-Length");
        return PARSE_ERROR;
    }
    buffer_append(out, transport->input.data, transport->input.length);
    buffer_clear(&transport->input);
    if (!stream->finished)
        return PARSE_NEED_MORE;

    AUTO_BUFFER struct buffer trailers = {0};
    spell_headers(&stream->trailers, &trailers);
    message->done = true;
    return http_message_read_trailers(message, &trailers, err) ? PARSE_DONE : PARSE_ERROR;
}

static void copy_headers(struct http_message *to, const struct http_message *from)
{
    for (size_t i = 0; i < from->header_count; i++)
        http_message_add(to, from->headers[i].name, from->headers[i].value)->has_secret =
            from->headers[i].has_secret;
}

static void add_length(struct http_message *fields, uint64_t length)
{
    AUTO_FREE char *text = xasprintf("%" PRIu64, length);
    http_message_add(fields, "content-length", text);
}

void http2_write_request(struct transport *transport, const struct http_message *request,
                         bool secure, const char *authority, const char *target, bool last)
{
    struct http2_stream *stream = transport->http2;
    CLEANUP(http_message_free) struct http_message fields = {0};
    stream->is_websocket = request->is_websocket && text_equal(request->method, "GET");
    http_message_add(&fields, ":method", stream->is_websocket ? "CONNECT" : request->method);
    http_message_add(&fields, ":scheme", secure ? "https" : "http");
    http_message_add(&fields, ":authority", authority);
    http_message_add(&fields, ":path", target);
    if (stream->is_websocket)
        http_message_add(&fields, ":protocol", "websocket");
    copy_headers(&fields, request);
    if (request->accepts_trailers)
        http_message_add(&fields, "te", "trailers");
    if (stream->is_websocket) {
        const char *key = http_message_get(request, "Sec-WebSocket-Key");
        stream->websocket_key = xstrdup(key ? key : "");
        http_message_remove(&fields, "Sec-WebSocket-Key");
    } else if (request->framing == HTTP_FRAMING_LENGTH) {
        add_length(&fields, request->length);
    }
    http2_submit_head(stream, &fields, last && !stream->is_websocket);
}

void http2_write_response(struct transport *transport, const struct http_message *response,
                          enum http_framing framing, bool last)
{
    struct http2_stream *stream = transport->http2;
    CLEANUP(http_message_free) struct http_message fields = {0};
    stream->is_websocket = response->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    AUTO_FREE char *status = xasprintf("%03u", stream->is_websocket ? 200 : response->status);
    http_message_add(&fields, ":status", status);
    copy_headers(&fields, response);
    if (stream->is_websocket)
        http_message_remove(&fields, "Sec-WebSocket-Accept");
    else if (framing == HTTP_FRAMING_LENGTH && response->status != HTTP_STATUS_NO_CONTENT)
        add_length(&fields, response->length);
    http2_submit_head(stream, &fields, last && !stream->is_websocket);
}

void http2_write_continue(struct transport *transport)
{
    CLEANUP(http_message_free) struct http_message fields = {0};
    http_message_add(&fields, ":status", "100");
    http2_submit_interim(transport->http2, &fields);
}

void http2_write_end(struct transport *transport, const struct http_message *trailers)
{
    if (transport->http2->is_websocket || transport->ending)
        return;
    if (trailers)
        copy_headers(&transport->http2->trailers_to_send, trailers);
    transport_end(transport);
}
