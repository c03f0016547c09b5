#include "server/daemon/http/multipart.h"

#include "common/text.h"

#define LINE_END "\r\n"
#define BLANKS " \t"

/* Reads a quoted string or a token, and returns what follows it, or NULL. Browsers write a quote as
 * %22, and other clients put a backslash before it. */
static const char *read_value(const char *text, bool from_fetch, struct buffer *value)
{
    if (*text != '"') {
        size_t length = strcspn(text, ";" BLANKS);
        buffer_append(value, text, length);
        return text + length;
    }
    for (text++; *text && *text != '"'; text++) {
        bool is_quote = text_after(text, "%22");
        /* Browsers leave a backslash as it is, even at the end of a name. */
        bool escapes = text_after(text, "\\\\") || (text_after(text, "\\\"") && text[2]);
        text += is_quote ? 2 : escapes && !from_fetch;
        buffer_put_u8(value, is_quote ? '"' : (uint8_t)*text);
    }
    return *text ? text + 1 : NULL;
}

/* The parameter of a header such as `kind; a=1; b="2"`, to be freed. NULL if the header is of
 * another kind or malformed, or does not have that parameter exactly once. */
static char *read_parameter(const struct multipart *form, const char *header, const char *kind,
                            const char *name)
{
    header += strspn(header, BLANKS);
    if (strncasecmp(header, kind, strlen(kind)) != 0)
        return NULL;
    AUTO_FREE char *found = NULL;
    const char *at = header + strlen(kind);
    while (*(at += strspn(at, BLANKS)) == ';') {
        const char *key = at + 1 + strspn(at + 1, BLANKS);
        size_t length = strcspn(key, "=;");
        bool wanted = length == strlen(name) && strncasecmp(key, name, length) == 0;
        AUTO_BUFFER struct buffer value = {0};
        at = key[length] == '=' ? read_value(key + length + 1, form->from_fetch, &value) : NULL;
        if (!at || (wanted && found))
            return NULL;
        if (wanted)
            found = xstrdup(buffer_text(&value));
    }
    return *at ? NULL : STEAL(found);
}

bool multipart_open(struct multipart *form, const char *content_type, struct error *err)
{
    *form = (struct multipart){0};
    AUTO_FREE char *boundary =
        read_parameter(form, content_type ?: "", "multipart/form-data", "boundary");
    if (!boundary || !*boundary || strlen(boundary) > MULTIPART_BOUNDARY_MAX)
        return error_set(err, ERROR_BAD_REQUEST,
                         "send multipart/form-data, with a boundary of up to %d characters",
                         MULTIPART_BOUNDARY_MAX);
    AUTO_FREE char *delimiter = xasprintf(LINE_END "--%s", boundary);
    text_copy(form->delimiter, sizeof(form->delimiter), delimiter);
    /* The first delimiter may lack its line end. */
    buffer_append_text(&form->pending, LINE_END);
    return true;
}

void multipart_free(struct multipart *form)
{
    buffer_free(&form->pending);
    free(STEAL(form->file_name));
}

static bool take_file_name(struct multipart *form, const char *path, struct error *err)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    AUTO_FREE char *printable = xstrdup(name);
    text_make_printable(printable);
    if (!*name || text_equal(name, ".") || text_equal(name, "..") || !text_equal(name, printable) ||
        strlen(name) > MULTIPART_NAME_MAX)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the file's name must be 1 to %d bytes of printable UTF-8, not \"%.60s\"",
                         MULTIPART_NAME_MAX, printable);
    form->file_name = STEAL(printable);
    return true;
}

/* Browsers write a line break as %0D or %0A, and any other percent sign as it is. */
static void take_path(struct multipart *form, const char *path)
{
    AUTO_BUFFER struct buffer name = {0};
    for (const char *at = path; *at; at++) {
        uint8_t escaped = text_after(at, "%0D") ? '\r' : text_after(at, "%0A") ? '\n' : 0;
        buffer_put_u8(&name, escaped ?: (uint8_t)*at);
        at += escaped ? 2 : 0;
    }
    form->file_name = xstrdup(buffer_text(&name));
}

/* Each line of `head` starts with a line end. */
static bool read_head(struct multipart *form, char *head, struct error *err)
{
    AUTO_FREE char *field = NULL, *path = NULL;
    size_t dispositions = 0;
    for (char *line; (line = strsep(&head, LINE_END));) {
        const char *name = strsep(&line, ":");
        if (line && strcasecmp(name, "Content-Transfer-Encoding") == 0 &&
            !strcasestr(line, "binary") && !strcasestr(line, "bit"))
            return error_set(err, ERROR_BAD_REQUEST, "send the file with no transfer encoding");
        if (line && strcasecmp(name, "Content-Disposition") == 0 && dispositions++ == 0) {
            field = read_parameter(form, line, "form-data", "name");
            path = read_parameter(form, line, "form-data", "filename");
        }
    }
    if (!path && form->name_is_optional)
        path = xstrdup("");
    if (dispositions != 1 || !text_equal(field, "file") || !path)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the form must have one field, \"file\", with a filename");
    if (form->several)
        take_path(form, path);
    return form->several || take_file_name(form, path, err);
}

/* The offset of `text` in what is pending, or the length of that. */
static size_t find(struct multipart *form, const char *text)
{
    const char *start = buffer_text(&form->pending);
    const char *found = memmem(start, form->pending.length, text, strlen(text));
    return found ? (size_t)(found - start) : form->pending.length;
}

/* Moves to the next state if `end` has come, and gives what was before it, to be freed. */
static bool take_until(struct multipart *form, const char *end, char **before, struct error *err)
{
    struct buffer *pending = &form->pending;
    size_t at = find(form, end);
    bool found = at < pending->length;
    if (at > MULTIPART_HEAD_MAX + (found ? 0 : strlen(end)))
        return error_set(err, ERROR_BAD_REQUEST,
                         "the form's boundary and headers must come within %d bytes",
                         MULTIPART_HEAD_MAX);
    if (found) {
        *before = xstrndup(buffer_text(pending), at);
        buffer_consume(pending, at + strlen(end));
        form->state++;
    }
    return true;
}

/* Holds back what may be the start of the delimiter. */
static void take_contents(struct multipart *form, struct buffer *contents)
{
    struct buffer *pending = &form->pending;
    size_t at = find(form, form->delimiter), length = strlen(form->delimiter);
    bool found = at < pending->length;
    size_t size = found ? at : at - MIN(at, length - 1);
    buffer_append(contents, buffer_text(pending), size);
    buffer_consume(pending, size + (found ? length : 0));
    if (found)
        form->state = MULTIPART_CLOSING;
}

bool multipart_feed(struct multipart *form, const void *data, size_t size, struct buffer *contents,
                    struct error *err)
{
    struct buffer *pending = &form->pending;
    AUTO_FREE char *preamble = NULL, *head = NULL;
    buffer_append(pending, data, size);
    if (form->state == MULTIPART_PREAMBLE && !take_until(form, form->delimiter, &preamble, err))
        return false;
    if (form->state == MULTIPART_HEAD &&
        (!take_until(form, LINE_END LINE_END, &head, err) || (head && !read_head(form, head, err))))
        return false;
    if (form->state == MULTIPART_CONTENT)
        take_contents(form, contents);
    if (form->state == MULTIPART_CLOSING && pending->length >= 2) {
        bool last = text_after(buffer_text(pending), "--");
        if (!last && !(form->several && text_after(buffer_text(pending), LINE_END)))
            return error_set(err, ERROR_BAD_REQUEST, "the form may have only the field \"file\"");
        form->state = last ? MULTIPART_EPILOGUE : MULTIPART_BETWEEN;
    }
    return form->state != MULTIPART_EPILOGUE || pending->length <= MULTIPART_HEAD_MAX ||
           error_set(err, ERROR_BAD_REQUEST, "over %d bytes follow the form's last boundary",
                     MULTIPART_HEAD_MAX);
}

void multipart_next(struct multipart *form)
{
    free(STEAL(form->file_name));
    form->state = MULTIPART_HEAD;
}

bool multipart_finish(const struct multipart *form, struct error *err)
{
    return form->state == MULTIPART_EPILOGUE ||
           error_set(err, ERROR_BAD_REQUEST, "the form ends before its last boundary");
}
