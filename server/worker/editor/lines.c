#include "server/worker/editor/lines.h"

#include "common/text.h"

struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

struct span span_of_file(struct buffer *file)
{
    struct span all = {buffer_text(file), file->length};
    return span_from(all, text_bom_size(all.data, all.size));
}

struct span span_from(struct span span, size_t offset)
{
    return (struct span){span.data + offset, span.size - offset};
}

bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

bool span_skip(struct span *span, const char *prefix)
{
    size_t size = strlen(prefix);
    if (span->size < size || memcmp(span->data, prefix, size) != 0)
        return false;
    *span = span_from(*span, size);
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

struct span span_trim_end(struct span span)
{
    while (span.size > 0 && is_blank(span.data[span.size - 1]))
        span.size--;
    return span;
}

struct span span_trim(struct span span)
{
    while (span.size > 0 && is_blank(*span.data))
        span = span_from(span, 1);
    return span_trim_end(span);
}

bool lines_next(struct span *rest, struct span *line)
{
    if (rest->size == 0)
        return false;
    const char *end = memchr(rest->data, '\n', rest->size);
    *line = (struct span){rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = span_from(*rest, line->size + (end != NULL));
    if (end && line->size > 0 && end[-1] == '\r')
        line->size--;
    return true;
}

size_t lines_count(struct span text)
{
    return text.size ? lines_number_at(text, text.size - 1) : 0;
}

size_t lines_number_at(struct span text, size_t offset)
{
    size_t number = 1;
    for (size_t i = 0; i < offset; i++)
        number += text.data[i] == '\n';
    return number;
}

const char *lines_end_at(struct span text, size_t offset)
{
    const char *end =
        memchr(text.data + offset, '\n', text.size - offset) ?: memrchr(text.data, '\n', offset);
    return end && end > text.data && end[-1] == '\r' ? "\r\n" : "\n";
}

void lines_append(struct buffer *out, struct span text, const char *line_end)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\n' && (i == 0 || text.data[i - 1] != '\r'))
            buffer_append_text(out, line_end);
        else
            buffer_put_u8(out, (uint8_t)text.data[i]);
    }
}

void lines_splice(struct buffer *file, struct span part, const struct buffer *replacement)
{
    size_t start = (size_t)(part.data - (const char *)file->data), end = start + part.size;
    buffer_reserve(file, replacement->length + 1);
    memmove(file->data + start + replacement->length, file->data + end, file->length - end);
    if (replacement->length > 0)
        memcpy(file->data + start, replacement->data, replacement->length);
    file->length = file->length - part.size + replacement->length;
}
