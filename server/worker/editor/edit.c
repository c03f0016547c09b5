#include "server/worker/editor/edit.h"

#include "common/text.h"

#include <ctype.h>

bool edit_check_text(struct buffer *file, struct error *err)
{
    return !memchr(buffer_text(file), '\0', file->length) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "it has zero bytes, so it is binary or UTF-16, and cannot be edited as text");
}

static size_t crlf_at(struct span text, size_t offset)
{
    return text.data[offset] == '\r' && offset + 1 < text.size && text.data[offset + 1] == '\n';
}

static void append_without_crs(struct buffer *out, struct span text)
{
    uint8_t *to = buffer_reserve(out, text.size + 1);
    for (size_t i = 0; i < text.size; i++)
        if (!crlf_at(text, i))
            to[out->length++] = (uint8_t)text.data[i];
}

/* The offset that is `count` characters on, where a CRLF is one. */
static size_t advance(struct span text, size_t offset, size_t count)
{
    for (; count > 0; count--)
        offset += 1 + crlf_at(text, offset);
    return offset;
}

static struct span without_spaces(struct buffer *out, struct span text)
{
    uint8_t *to = buffer_reserve(out, text.size + 1);
    for (size_t i = 0; i < text.size; i++)
        if (!isspace((uint8_t)text.data[i]))
            to[out->length++] = (uint8_t)text.data[i];
    return (struct span){buffer_text(out), out->length};
}

/* Wrong indentation is the usual cause, and then the error says where to look. */
static bool refuse_missing(struct span text, struct span old, struct error *err)
{
    AUTO_BUFFER struct buffer text_kept = {0}, old_kept = {0};
    struct span all = without_spaces(&text_kept, text), wanted = without_spaces(&old_kept, old);
    const char *found = wanted.size ? memmem(all.data, all.size, wanted.data, wanted.size) : NULL;
    if (!found)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the text to replace was not found; read the file again, and copy it "
                         "exactly");
    size_t offset = 0;
    for (const char *at = all.data; at <= found; offset++)
        at += !isspace((uint8_t)text.data[offset]);
    return error_set(err, ERROR_BAD_REQUEST,
                     "the text to replace was not found, but line %zu has it with other white "
                     "space; copy its tabs, spaces and line breaks exactly",
                     lines_number_at(text, offset - 1));
}

static bool find_once(struct span text, struct span old, size_t *offset, struct error *err)
{
    if (old.size == 0)
        return error_set(err, ERROR_BAD_REQUEST, "the text to replace is empty");
    const char *first = memmem(text.data, text.size, old.data, old.size);
    if (!first)
        return refuse_missing(text, old, err);
    *offset = (size_t)(first - text.data);
    const char *second = memmem(first + 1, text.size - *offset - 1, old.data, old.size);
    return !second ||
           error_set(err, ERROR_BAD_REQUEST,
                     "the text to replace occurs more than once, first at lines %zu and %zu; add "
                     "enough of what surrounds it to make it unique",
                     lines_number_at(text, *offset),
                     lines_number_at(text, (size_t)(second - text.data)));
}

/* Leaves out what both start and end with, so that its line ends are not written anew. Returns the
 * size of the common start. */
static size_t drop_common(struct span *old, struct span *new)
{
    size_t start = 0;
    while (start < MIN(old->size, new->size) && old->data[start] == new->data[start])
        start++;
    *old = span_from(*old, start);
    *new = span_from(*new, start);
    while (old->size > 0 && new->size > 0 && old->data[old->size - 1] == new->data[new->size - 1]) {
        old->size--;
        new->size--;
    }
    return start;
}

bool edit_replace(struct buffer *file, const char *old_text, const char *new_text,
                  struct edited *edited, struct error *err)
{
    struct span text = span_of_file(file), old = span_of(old_text), new = span_of(new_text);
    bool literal = strchr(old_text, '\r');
    AUTO_BUFFER struct buffer plain = {0}, replacement = {0};
    if (!literal)
        append_without_crs(&plain, text);
    struct span searched = literal ? text : (struct span){buffer_text(&plain), plain.length};
    size_t start = 0;
    if (!find_once(searched, old, &start, err))
        return false;
    edited->first = lines_number_at(searched, start);
    edited->last = edited->first + lines_number_at(new, new.size) - 1;

    if (!literal) {
        if (!strchr(new_text, '\r'))
            start += drop_common(&old, &new);
        start = advance(text, 0, start);
        old.size = advance(text, start, old.size) - start;
    }
    lines_append(&replacement, new, literal ? "\n" : lines_end_at(text, start));
    lines_splice(file, (struct span){text.data + start, old.size}, &replacement);
    return true;
}

bool edit_insert(struct buffer *file, size_t after_line, const char *new, struct edited *edited,
                 struct error *err)
{
    struct span text = span_of_file(file), rest = text, line;
    for (size_t i = 0; i < after_line; i++)
        if (!lines_next(&rest, &line))
            return error_set(err, ERROR_BAD_REQUEST,
                             "there is no line %zu to insert after; the file has %zu lines",
                             after_line, i);
    size_t offset = text.size - rest.size;
    const char *line_end = lines_end_at(text, offset ? offset - 1 : 0);
    bool after_open_line = offset > 0 && text.data[offset - 1] != '\n';

    AUTO_BUFFER struct buffer lines = {0};
    if (after_open_line)
        buffer_append_text(&lines, line_end);
    lines_append(&lines, span_of(new), line_end);
    if (!after_open_line && !text_ends_with(new, "\n"))
        buffer_append_text(&lines, line_end);
    lines_splice(file, (struct span){rest.data, 0}, &lines);
    *edited = (struct edited){after_line + 1, after_line + MAX(lines_count(span_of(new)), 1)};
    return true;
}
