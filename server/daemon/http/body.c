#include "server/daemon/http/body.h"

#include "common/text.h"

#define LINE_MAX_BYTES 4096
#define SIZE_DIGITS_MAX 15
#define TRAILERS_MAX 256

bool body_begin(struct body *body, const char *encoding, const char *length, struct error *err)
{
    *body = (struct body){.has_length = length, .chunked = encoding};
    if (encoding && length)
        return error_set(err, ERROR_BAD_REQUEST, "the length of the body is given twice");
    if (encoding && strcasecmp(encoding, "chunked") != 0)
        return error_set(err, ERROR_BAD_REQUEST, "the only transfer encoding is \"chunked\"");
    if (length && !text_to_unsigned(length, INT64_MAX, &body->left))
        return error_set(err, ERROR_BAD_REQUEST, "Content-Length must be one whole number");
    body->state = encoding ? BODY_CHUNK_SIZE : body->left ? BODY_DATA : BODY_DONE;
    return true;
}

static bool take_line(struct body *body, const char *line)
{
    if (body->state == BODY_CHUNK_END) {
        body->state = BODY_CHUNK_SIZE;
        return !*line;
    }
    if (body->state == BODY_TRAILERS) {
        body->state = *line ? BODY_TRAILERS : BODY_DONE;
        return body->trailers++ <= TRAILERS_MAX;
    }
    size_t digits = strspn(line, "0123456789abcdefABCDEF");
    if (digits == 0 || digits > SIZE_DIGITS_MAX || (line[digits] && line[digits] != ';'))
        return false;
    body->left = strtoull(line, NULL, 16);
    body->state = body->left ? BODY_DATA : BODY_TRAILERS;
    return true;
}

static enum parse_status read_line(struct body *body, struct buffer *input)
{
    const uint8_t *end = memchr(input->data, '\n', MIN(input->length, LINE_MAX_BYTES));
    if (!end)
        return input->length < LINE_MAX_BYTES ? PARSE_NEED_MORE : PARSE_ERROR;
    size_t length = (size_t)(end - input->data);
    AUTO_FREE char *line = xstrndup((const char *)input->data, length);
    buffer_consume(input, length + 1);
    if (length == 0 || strcspn(line, "\r") != length - 1 || line[length - 1] != '\r')
        return PARSE_ERROR;
    line[length - 1] = '\0';
    return take_line(body, line) ? PARSE_DONE : PARSE_ERROR;
}

enum parse_status body_read(struct body *body, struct buffer *input, struct buffer *out,
                            struct error *err)
{
    while (body->state != BODY_DONE && input->length > 0) {
        if (body->state == BODY_DATA) {
            size_t size = MIN(input->length, body->left);
            buffer_append(out, input->data, size);
            buffer_consume(input, size);
            if ((body->left -= size) == 0)
                body->state = body->chunked ? BODY_CHUNK_END : BODY_DONE;
            continue;
        }
        enum parse_status status = read_line(body, input);
        if (status == PARSE_ERROR)
            error_set(err, ERROR_BAD_REQUEST, "the body's chunks are malformed");
        if (status != PARSE_DONE)
            return status;
    }
    return body->state == BODY_DONE ? PARSE_DONE : PARSE_NEED_MORE;
}

void body_write(bool chunked, const void *data, size_t size, bool last, struct buffer *out)
{
    if (chunked && size > 0)
        buffer_printf(out, "%zx\r\n", size);
    buffer_append(out, data, size);
    if (chunked && size > 0)
        buffer_append_text(out, "\r\n");
    if (chunked && last)
        buffer_append_text(out, "0\r\n\r\n");
}
