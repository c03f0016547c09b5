#include "server/worker/egress/form.h"

#include "common/percent.h"
#include "common/text.h"

#define LINE_END "\r\n"
#define PART_HEAD_MAX 1024

/* Moves past `word`, in any case, and the blanks that follow it. */
static bool take(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    *text += strspn(*text, " \t");
    return true;
}

/* Moves past a parameter's value, which may be in quotes but has no escapes. */
static bool take_value(const char **text, struct buffer *value)
{
    bool quoted = **text == '"';
    *text += quoted;
    size_t length = strcspn(*text, quoted ? "\"\\" LINE_END : "\"\\; \t" LINE_END);
    buffer_append(value, *text, length);
    *text += length;
    return length > 0 && take(text, quoted ? "\"" : "");
}

static bool read_boundary(struct form *form, const char *parameters)
{
    AUTO_BUFFER struct buffer delimiter = {0}, charset = {0};
    buffer_append_text(&delimiter, LINE_END "--");
    bool found = false;
    while (take(&parameters, ";")) {
        if (!found && take(&parameters, "boundary="))
            found = take_value(&parameters, &delimiter);
        else if (!take(&parameters, "charset=") || !take_value(&parameters, &charset))
            return false;
    }
    return found && !*parameters &&
           text_copy(form->delimiter, sizeof(form->delimiter), buffer_text(&delimiter));
}

bool form_open(struct form *form, const char *content_type, const struct buffer *body)
{
    *form = (struct form){.body = body};
    if (take(&content_type, "multipart/form-data"))
        return read_boundary(form, content_type);
    return take(&content_type, "application/x-www-form-urlencoded") &&
           (!*content_type || *content_type == ';');
}

void form_free(struct form *form)
{
    buffer_free(&form->name);
    buffer_free(&form->value);
}

/* The offset of `text` at or after `from`, or the body's length. */
static size_t find(const struct buffer *body, size_t from, const char *text)
{
    const uint8_t *found = from < body->length
                               ? memmem(body->data + from, body->length - from, text, strlen(text))
                               : NULL;
    return found ? (size_t)(found - body->data) : body->length;
}

static void decode(struct buffer *out, const uint8_t *text, size_t length)
{
    AUTO_BUFFER struct buffer spaced = {0};
    for (size_t i = 0; i < length; i++)
        buffer_put_u8(&spaced, text[i] == '+' ? ' ' : text[i]);
    percent_decode(out, buffer_text(&spaced), length);
}

static bool read_pair(struct form *form)
{
    const uint8_t *data = form->body->data;
    size_t start = form->at, end = find(form->body, start, "&");
    const uint8_t *equals = memchr(data + start, '=', end - start);
    form->at = end + 1;
    if (!equals)
        return false;
    form->value_start = (size_t)(equals + 1 - data);
    form->value_end = end;
    decode(&form->name, data + start, form->value_start - 1 - start);
    decode(&form->value, equals + 1, end - form->value_start);
    return true;
}

/* Accepts only the head of a text field: one name, no file name, and no encoding of its own. Each
 * line of `head` starts with a line end. */
static bool read_part_head(struct form *form, const char *head)
{
    while (take(&head, LINE_END)) {
        if (!form->name.length && take(&head, "Content-Disposition:")) {
            if (!take(&head, "form-data") || !take(&head, ";") || !take(&head, "name=") ||
                !take_value(&head, &form->name))
                return false;
        } else if (take(&head, "Content-Type:") && take(&head, "text/plain")) {
            if (take(&head, ";") && !take(&head, "charset=utf-8"))
                return false;
        } else if (take(&head, "Content-Length:")) {
            head += strspn(head, "0123456789");
        } else {
            return false;
        }
    }
    return !*head && form->name.length > 0;
}

/* `at` is the end of the part before, or 0. The first delimiter may lack its line end. */
static bool read_part(struct form *form)
{
    const struct buffer *body = form->body;
    const char *first = form->delimiter + strlen(LINE_END);
    size_t head = form->at == 0 && find(body, 0, first) == 0
                      ? strlen(first)
                      : find(body, form->at, form->delimiter) + strlen(form->delimiter);
    form->at = form->value_end = find(body, head, form->delimiter);
    if (form->value_end == body->length)
        return false;
    size_t size = MIN(form->value_end - head, PART_HEAD_MAX);
    AUTO_FREE char *text = xstrndup((const char *)body->data + head, size);
    char *end = strstr(text, LINE_END LINE_END);
    if (!end)
        return false;
    *end = '\0';
    form->value_start = head + strlen(text) + strlen(LINE_END LINE_END);
    if (!read_part_head(form, text))
        return false;
    buffer_append(&form->value, body->data + form->value_start,
                  form->value_end - form->value_start);
    return true;
}

bool form_next(struct form *form)
{
    while (form->at < form->body->length) {
        buffer_clear(&form->name);
        buffer_clear(&form->value);
        if ((*form->delimiter ? read_part : read_pair)(form))
            return true;
    }
    return false;
}

bool form_write_value(const struct form *form, const char *value, struct buffer *out)
{
    if (!*form->delimiter)
        percent_encode(out, value, PERCENT_UNRESERVED);
    else if (!strstr(value, form->delimiter + strlen(LINE_END)))
        buffer_append_text(out, value);
    else
        return false;
    return true;
}
