#include "server/daemon/ports/head.h"

#include "common/text.h"

#include <ctype.h>

void head_free(struct head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        free(head->headers[i].name);
        free(head->headers[i].value);
    }
    free(head->headers);
    free(head->line);
    *head = (struct head){0};
}

void head_add(struct head *head, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *value = xvasprintf(format, arguments);
    va_end(arguments);
    head->headers = xreallocarray(head->headers, head->count + 1, sizeof(*head->headers));
    head->headers[head->count++] = (struct header){xstrdup(name), value};
}

static enum parse_status refuse(struct error *err, enum error_code code, const char *why)
{
    error_set(err, code, "%s", why);
    return PARSE_ERROR;
}

/* Finds the empty line. A line break is CRLF and nothing else. */
static enum parse_status scan(struct head *head, const struct buffer *input, struct error *err)
{
    while (head->scanned < input->length) {
        size_t at = head->scanned++;
        uint8_t byte = input->data[at], before = at ? input->data[at - 1] : 0;
        if (at >= HEAD_BYTES_MAX)
            return refuse(err, ERROR_TOO_LARGE, "the head is longer than 64 KiB");
        bool is_allowed = !iscntrl(byte) || byte == '\t' || byte == '\r' || byte == '\n';
        if (!is_allowed || (before == '\r') != (byte == '\n'))
            return refuse(err, ERROR_BAD_REQUEST, "this is not the head of an HTTP/1 message");
        if (byte == '\n' && at >= 3 && input->data[at - 2] == '\n')
            return PARSE_DONE;
    }
    return PARSE_NEED_MORE;
}

enum parse_status head_read(struct head *head, struct buffer *input, struct error *err)
{
    enum parse_status status = scan(head, input, err);
    if (status != PARSE_DONE)
        return status;
    AUTO_FREE char *text = xstrndup((const char *)input->data, head->scanned - strlen("\n\r\n"));
    buffer_consume(input, head->scanned);
    char *rest = text;
    head->line = xstrdup(text_trim(strsep(&rest, "\n"), "\r"));
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, ":");
        if (!value || !text_is_token(name))
            return refuse(err, ERROR_BAD_REQUEST, "a header is folded, or its name is malformed");
        if (head->count == HEAD_HEADERS_MAX)
            return refuse(err, ERROR_TOO_LARGE, "there are more than 256 headers");
        head_add(head, name, "%s", text_trim(value, " \t\r"));
    }
    return PARSE_DONE;
}

void head_write(const struct head *head, struct buffer *out)
{
    for (size_t i = 0; i < head->count; i++)
        buffer_printf(out, "%s: %s\r\n", head->headers[i].name, head->headers[i].value);
    buffer_append_text(out, "\r\n");
}

const char *head_get(const struct head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->headers[i].name, name) == 0)
            return head->headers[i].value;
    return NULL;
}

size_t head_count(const struct head *head, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++)
        count += strcasecmp(head->headers[i].name, name) == 0;
    return count;
}

bool head_lists(const struct head *head, const char *name, const char *word)
{
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->headers[i].name, name) != 0)
            continue;
        for (const char *at = head->headers[i].value; *(at += strspn(at, ", \t"));) {
            size_t length = strcspn(at, ", \t");
            if (length == strlen(word) && strncasecmp(at, word, length) == 0)
                return true;
            at += length;
        }
    }
    return false;
}

bool head_is_hop(const char *name)
{
    static const char *const HOPS[] = {
        "Connection",
        "Content-Length",
        "Expect",
        "HTTP2-Settings",
        "Keep-Alive",
        "Proxy-Authenticate",
        "Proxy-Authorization",
        "Proxy-Connection",
        "TE",
        "Trailer",
        "Transfer-Encoding",
        "Upgrade",
    };
    for (size_t i = 0; i < ARRAY_SIZE(HOPS); i++)
        if (strcasecmp(name, HOPS[i]) == 0)
            return true;
    return false;
}
