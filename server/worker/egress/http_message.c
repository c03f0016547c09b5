#include "server/worker/egress/http_message.h"

#include "common/text.h"

#include <ctype.h>
#include <inttypes.h>

static int on_target(http_parser *parser, const char *text, size_t length)
{
    struct http_message *message = parser->data;
    message->target = xstrndup(text, length);
    return 0;
}

static int on_reason(http_parser *parser, const char *text, size_t length)
{
    struct http_message *message = parser->data;
    message->reason = xstrndup(text, length);
    return 0;
}

/* Trailers come in pieces, which are put together again and then read as a head is. */
static int on_trailer(struct http_message *message, bool is_value, const char *text, size_t length)
{
    if (message->in_trailer_value != is_value)
        buffer_append_text(&message->trailer_lines, is_value ? ": " : "\r\n");
    message->in_trailer_value = is_value;
    return !buffer_append_within(&message->trailer_lines, text, length, HTTP_HEAD_MAX);
}

/* The parser gets the whole head at once, so names and values come whole. */
static int on_name(http_parser *parser, const char *text, size_t length)
{
    struct http_message *message = parser->data;
    if (message->head_done)
        return on_trailer(message, false, text, length);
    AUTO_FREE char *name = xstrndup(text, length);
    http_message_add(message, name, "");
    return 0;
}

static int on_value(http_parser *parser, const char *text, size_t length)
{
    struct http_message *message = parser->data;
    if (message->head_done)
        return on_trailer(message, true, text, length);
    if (message->header_count == 0)
        return 0;
    while (length > 0 && isblank((unsigned char)text[length - 1]))
        length--;
    char **value = &message->headers[message->header_count - 1].value;
    free(*value);
    *value = xstrndup(text, length);
    return 0;
}

static int on_head(http_parser *parser)
{
    struct http_message *message = parser->data;
    message->head_done = true;
    message->is_http11 = parser->http_major == 1 && parser->http_minor >= 1;
    message->is_websocket = parser->upgrade && http_message_is(message, "Upgrade", "websocket");
    if (parser->flags & F_CHUNKED) {
        message->framing = HTTP_FRAMING_CHUNKED;
    } else if (parser->flags & F_CONTENTLENGTH) {
        message->framing = HTTP_FRAMING_LENGTH;
        message->length = parser->content_length;
    }
    if (parser->type == HTTP_REQUEST) {
        const char *codings = http_message_get(message, "TE");
        message->accepts_trailers = codings && strcasestr(codings, "trailers");
        message->method = http_method_str(parser->method);
        return 0;
    }
    unsigned status = message->status = parser->status_code;
    return message->answers_head || status < 200 || status == 204 || status == 304; /* no body */
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    struct http_message *message = parser->data;
    buffer_append(message->body, data, size);
    return 0;
}

static int on_done(http_parser *parser)
{
    struct http_message *message = parser->data;
    message->done = true;
    http_parser_pause(parser, 1); /* what follows is the next message */
    return 0;
}

static bool execute(struct http_message *message, struct buffer *input, size_t size,
                    struct error *err)
{
    static const http_parser_settings SETTINGS = {
        .on_url = on_target,
        .on_status = on_reason,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_done,
    };
    message->parser.data = message;
    size_t used = http_parser_execute(&message->parser, &SETTINGS, (char *)input->data, size);
    buffer_consume(input, MIN(used, size));
    enum http_errno problem = HTTP_PARSER_ERRNO(&message->parser);
    return problem == HPE_OK || problem == HPE_PAUSED ||
           error_set(err, ERROR_BAD_REQUEST, "%s", http_errno_description(problem));
}

void http_message_expect(struct http_message *message, const char *method)
{
    http_message_free(message);
    http_parser_init(&message->parser, method ? HTTP_RESPONSE : HTTP_REQUEST);
    message->answers_head = text_equal(method, "HEAD") || text_equal(method, "CONNECT");
}

void http_message_free(struct http_message *message)
{
    for (size_t i = 0; i < message->header_count; i++) {
        free(message->headers[i].name);
        free(message->headers[i].value);
    }
    free(message->headers);
    if (message->trailers)
        http_message_free(message->trailers);
    free(message->trailers);
    buffer_free(&message->trailer_lines);
    free(message->target);
    free(message->reason);
    *message = (struct http_message){0};
}

static enum parse_status malformed(struct error *err, const char *why)
{
    error_set(err, ERROR_BAD_REQUEST, "%s", why);
    return PARSE_ERROR;
}

/* Finds the empty line that ends the head, and refuses unsafe syntax that http-parser would accept.
 * A response may end its lines with a bare LF, as some old servers do. */
static enum parse_status scan_head(struct http_message *message, const struct buffer *input,
                                   struct error *err)
{
    for (const uint8_t *data = input->data; message->scanned < input->length;) {
        size_t at = message->scanned++;
        uint8_t byte = data[at], before = at ? data[at - 1] : 0;
        if (at >= HTTP_HEAD_MAX)
            return malformed(err, "the head is longer than 64 KiB");
        if ((iscntrl(byte) && byte != '\t' && byte != '\r' && byte != '\n') ||
            (before == '\r' && byte != '\n'))
            return malformed(err, "the head holds a control character");
        if (before == '\n' && isblank(byte))
            return malformed(err, "a header is folded over two lines");
        if (byte != '\n')
            continue;
        if (before != '\r' && message->parser.type == HTTP_REQUEST)
            return malformed(err, "a line ends without a carriage return");
        if (before == '\n' || (before == '\r' && at >= 2 && data[at - 2] == '\n'))
            return PARSE_DONE;
    }
    return PARSE_NEED_MORE;
}

static enum parse_status check_name(const char *name, struct error *err)
{
    if (*name && !text_is_token(name))
        return malformed(err, "a header's name holds a space or separator");
    /* http-parser mistakes such a name for Transfer-Encoding, and the next hop might too. */
    size_t length = strlen("Transfer-Encoding");
    if (strncasecmp(name, "Transfer-Encoding", length) == 0 && name[length])
        return malformed(err, "a header's name only begins with \"Transfer-Encoding\"");
    return PARSE_DONE;
}

static enum parse_status check_head(const struct http_message *message, struct error *err)
{
    if (!message->head_done || message->parser.http_major != 1)
        return malformed(err, "this is not HTTP/1");
    if (message->header_count > HTTP_HEADERS_MAX)
        return malformed(err, "there are more than 256 headers");
    if (message->target && strlen(message->target) > HTTP_TARGET_MAX)
        return malformed(err, "the URL is longer than 32 KiB");
    for (size_t i = 0; i < message->header_count; i++)
        if (check_name(message->headers[i].name, err) == PARSE_ERROR)
            return PARSE_ERROR;

    size_t encodings = http_message_count(message, "Transfer-Encoding");
    if (encodings + http_message_count(message, "Content-Length") > 1)
        return malformed(err, "the length of the body is given twice");
    if (encodings && (message->framing != HTTP_FRAMING_CHUNKED || !message->is_http11 ||
                      !http_message_is(message, "Transfer-Encoding", "chunked")))
        return malformed(err, "the only transfer encoding is \"chunked\", in HTTP/1.1");
    /* The parser skips a CONNECT's body, which the next hop might not. */
    if (message->method && message->done && (encodings || message->length > 0))
        return malformed(err, "this kind of request cannot have a body");
    return PARSE_DONE;
}

enum parse_status http_message_read_head(struct http_message *message, struct buffer *input,
                                         struct error *err)
{
    while (message->scanned == 0 && input->length > 0 &&
           (input->data[0] == '\r' || input->data[0] == '\n'))
        buffer_consume(input, 1);
    enum parse_status status = scan_head(message, input, err);
    if (status != PARSE_DONE)
        return status;
    if (!execute(message, input, message->scanned, err))
        return PARSE_ERROR;
    message->keep_alive = message->is_http11 && http_should_keep_alive(&message->parser);
    message->is_bodiless = message->done;
    return check_head(message, err);
}

bool http_message_read_trailers(struct http_message *message, const struct buffer *lines,
                                struct error *err)
{
    if (lines->length == 0)
        return true;
    CLEANUP(http_message_free) struct http_message trailers = {0};
    AUTO_BUFFER struct buffer head = {0};
    buffer_append_text(&head, "HTTP/1.1 204 No Content\r\n");
    buffer_append(&head, lines->data, lines->length);
    buffer_append_text(&head, "\r\n");
    http_message_expect(&trailers, "HEAD");
    if (http_message_read_head(&trailers, &head, err) != PARSE_DONE)
        return error_prefix(err, "in the trailers");
    http_message_strip_hops(&trailers);
    http_message_remove(&trailers, "Host");
    http_message_remove(&trailers, "X-Deskbox-Error");
    message->trailers = NEW(struct http_message);
    message->trailers->headers = STEAL(trailers.headers);
    message->trailers->header_count = trailers.header_count;
    trailers.header_count = 0;
    return true;
}

enum parse_status http_message_read_body(struct http_message *message, struct buffer *input,
                                         bool ended, struct buffer *out, struct error *err)
{
    message->body = out;
    if (!message->done && input->length > 0 && !execute(message, input, input->length, err))
        return PARSE_ERROR;
    if (ended && message->framing == HTTP_FRAMING_NONE)
        message->done = true;
    if (message->done && message->trailer_lines.length > 0) {
        /* Trailers may be dropped (RFC 9112, section 7.1.2), so bad ones spoil no message. */
        buffer_append_text(&message->trailer_lines, "\r\n");
        http_message_read_trailers(message, &message->trailer_lines, &(struct error){0});
        buffer_free(&message->trailer_lines);
    }
    if (message->done)
        return PARSE_DONE;
    return ended ? malformed(err, "the connection ended in the middle of the body")
                 : PARSE_NEED_MORE;
}

struct http_header *http_message_add(struct http_message *message, const char *name,
                                     const char *value)
{
    message->headers =
        xreallocarray(message->headers, message->header_count + 1, sizeof(*message->headers));
    struct http_header *header = &message->headers[message->header_count++];
    *header = (struct http_header){.name = xstrdup(name), .value = xstrdup(value)};
    return header;
}

const char *http_message_get(const struct http_message *message, const char *name)
{
    for (size_t i = 0; i < message->header_count; i++)
        if (strcasecmp(message->headers[i].name, name) == 0)
            return message->headers[i].value;
    return NULL;
}

size_t http_message_count(const struct http_message *message, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < message->header_count; i++)
        count += strcasecmp(message->headers[i].name, name) == 0;
    return count;
}

bool http_message_is(const struct http_message *message, const char *name, const char *value)
{
    const char *actual = http_message_get(message, name);
    if (!actual || strncasecmp(actual, value, strlen(value)) != 0)
        return false;
    actual += strlen(value);
    actual += strspn(actual, " \t");
    return *actual == '\0' || *actual == ';';
}

void http_message_remove(struct http_message *message, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < message->header_count; i++) {
        struct http_header header = message->headers[i];
        if (strcasecmp(header.name, name) != 0) {
            message->headers[kept++] = header;
        } else {
            free(header.name);
            free(header.value);
        }
    }
    message->header_count = kept;
}

void http_message_strip_hops(struct http_message *message)
{
    static const char *const HOPS[] = {
        "Connection",        "Keep-Alive",     "Proxy-Connection",    "TE",
        "Trailer",           "Upgrade",        "Proxy-Authorization", "Proxy-Authenticate",
        "Transfer-Encoding", "Content-Length",
    };
    AUTO_BUFFER struct buffer listed = {0};
    for (size_t i = 0; i < message->header_count; i++)
        if (strcasecmp(message->headers[i].name, "Connection") == 0)
            buffer_printf(&listed, "%s,", message->headers[i].value);
    AUTO_FREE char *names = xstrdup(buffer_text(&listed));
    for (char *rest = names, *name; (name = strsep(&rest, ", \t"));)
        http_message_remove(message, name);
    for (size_t i = 0; i < ARRAY_SIZE(HOPS); i++)
        http_message_remove(message, HOPS[i]);
}

void http_message_write_headers(const struct http_message *message, enum http_framing framing,
                                struct buffer *out)
{
    for (size_t i = 0; i < message->header_count; i++)
        buffer_printf(out, "%s: %s\r\n", message->headers[i].name, message->headers[i].value);
    if (framing == HTTP_FRAMING_LENGTH)
        buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", message->length);
    if (framing == HTTP_FRAMING_CHUNKED)
        buffer_append_text(out, "Transfer-Encoding: chunked\r\n");
    if (message->is_websocket)
        buffer_append_text(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
}

void http_message_write_body(enum http_framing framing, const struct buffer *piece, bool last,
                             struct buffer *out)
{
    bool chunked = framing == HTTP_FRAMING_CHUNKED;
    if (chunked && piece->length > 0)
        buffer_printf(out, "%zx\r\n", piece->length);
    buffer_append(out, piece->data, piece->length);
    if (chunked && piece->length > 0)
        buffer_append_text(out, "\r\n");
    if (chunked && last)
        buffer_append_text(out, "0\r\n\r\n");
}
