#include "recorder/store/text_pattern.h"

#include "common/crypto.h"
#include "common/text.h"
#include "recorder/store/unescape.h"

#include <ctype.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

enum {
    LENGTH_MIN = 4,
    /* With this many bytes of letters and digits, a text is told apart without its punctuation. */
    DISTINCT_LENGTH = 6,
    START_LENGTH = 3,
    WINDOW = 8 * TEXT_PATTERN_LENGTH_MAX, /* longer than any form */
    ESCAPE = 0x1b,
    DELETE = 0x7f,
};

enum {
    OUTSIDE_ESCAPE,
    AFTER_ESCAPE,
    IN_SEQUENCE
};

/* Whether the byte belongs to a control sequence, such as a colour. A window's title does not,
 * since a shell puts its command there. */
static bool is_in_escape(int *state, uint8_t byte)
{
    int before = *state;
    if (byte == ESCAPE)
        *state = AFTER_ESCAPE;
    else if (before == AFTER_ESCAPE)
        *state = byte == '[' ? IN_SEQUENCE : byte == '(' ? AFTER_ESCAPE : OUTSIDE_ESCAPE;
    else if (byte >= '@' || byte < ' ')
        *state = OUTSIDE_ESCAPE;
    return byte == ESCAPE || before != OUTSIDE_ESCAPE;
}

/* A plus never counts, since it is a form's space. */
static bool counts(const struct text_pattern *pattern, uint8_t byte)
{
    return byte > DELETE || isalnum(byte) ||
           (pattern->keeps_punctuation && ispunct(byte) && byte != '+');
}

/* The length of a space or an invisible character beyond ASCII at `text`, or 0. Pages put them
 * between the groups of a number. */
static size_t wide_space_length(const char *text)
{
    uint32_t character = 0;
    size_t size = *text & 0x80 ? text_decode_utf8(text, strnlen(text, 4), &character) : 0;
    bool is_space = size && (u_isUWhiteSpace((UChar32)character) ||
                             u_charType((UChar32)character) == U_FORMAT_CHAR);
    return is_space ? size : 0;
}

static void reduce(const struct text_pattern *pattern, struct buffer *out, const char *text)
{
    int escape = OUTSIDE_ESCAPE;
    for (size_t skipped; *text; text += MAX(skipped, 1)) {
        uint8_t byte = (uint8_t)*text;
        skipped = wide_space_length(text);
        if (!is_in_escape(&escape, byte) && !skipped && counts(pattern, byte))
            buffer_put_u8(out, (uint8_t)tolower(byte));
    }
}

static void add_case(struct text_pattern *pattern, struct buffer *form, const char *text,
                     UChar32 (*change)(UChar32))
{
    AUTO_BUFFER struct buffer changed = {0};
    uint32_t character;
    for (size_t size; *text && (size = text_decode_utf8(text, strnlen(text, 4), &character));
         text += size) {
        size_t length = 0;
        uint8_t *room = buffer_reserve(&changed, U8_MAX_LENGTH);
        U8_APPEND_UNSAFE(room, length, (uint32_t)change((UChar32)character));
        changed.length += length;
    }
    reduce(pattern, form, buffer_text(&changed));
    if (text_equal(buffer_text(form), buffer_text(&pattern->forms[0])))
        buffer_clear(form);
}

/* The base64 digits that depend on the text alone, when `offset` other bytes come before it. */
static void add_base64(struct text_pattern *pattern, struct buffer *form, const char *text,
                       int offset)
{
    AUTO_FREE char *shifted = xasprintf("%*s%s", offset, "", text);
    AUTO_BUFFER struct buffer digits = {0};
    crypto_base64_encode(&digits, shifted, strlen(shifted));
    digits.length = strlen(shifted) * 8 / 6;
    reduce(pattern, form, buffer_text(&digits) + (offset * 8 + 5) / 6);
    if (form->length < DISTINCT_LENGTH)
        buffer_clear(form);
}

bool text_pattern_make(struct text_pattern *pattern, const char *text, struct error *err)
{
    struct buffer *forms = pattern->forms;
    if (strlen(text) > U8_MAX_LENGTH * TEXT_PATTERN_LENGTH_MAX)
        return error_set(err, ERROR_BAD_REQUEST, "text is longer than %d characters",
                         TEXT_PATTERN_LENGTH_MAX);
    reduce(pattern, forms, text);
    if (forms->length < DISTINCT_LENGTH) {
        pattern->keeps_punctuation = true;
        buffer_clear(forms);
        reduce(pattern, forms, text);
    }
    if (forms->length < LENGTH_MIN)
        return error_set(err, ERROR_BAD_REQUEST,
                         "text needs at least %d characters besides spaces, or nearly every event "
                         "would hold it",
                         LENGTH_MIN);
    add_case(pattern, forms + 1, text, u_tolower);
    add_case(pattern, forms + 2, text, u_toupper);
    for (int offset = 0; offset < 3; offset++)
        add_base64(pattern, forms + 3 + offset, text, offset);
    return true;
}

void text_pattern_free(struct text_pattern *pattern)
{
    for (size_t i = 0; i < TEXT_PATTERN_FORMS; i++)
        buffer_free(&pattern->forms[i]);
}

static const uint8_t *find(const struct buffer *bytes, size_t from, const void *wanted, size_t size)
{
    return size && bytes->length >= from + size
               ? memmem(bytes->data + from, bytes->length - from, wanted, size)
               : NULL;
}

static enum text_match match_layers(const struct text_pattern *pattern, const char *text,
                                    int layers)
{
    AUTO_BUFFER struct buffer bytes = {0};
    reduce(pattern, &bytes, text);
    for (size_t i = 0; i < TEXT_PATTERN_FORMS; i++)
        if (find(&bytes, 0, pattern->forms[i].data, pattern->forms[i].length))
            return TEXT_MATCH_WHOLE;
    enum text_match match =
        find(&bytes, 0, pattern->forms->data, START_LENGTH) ? TEXT_MATCH_START : TEXT_MATCH_NONE;

    buffer_clear(&bytes);
    if (!layers || !strpbrk(text, "%\\&") || !unescape(&bytes, text))
        return match;
    enum text_match decoded = match_layers(pattern, buffer_text(&bytes), layers - 1);
    return MAX(match, decoded);
}

enum text_match text_pattern_match(const struct text_pattern *pattern, const char *text)
{
    return match_layers(pattern, text, UNESCAPE_LAYERS_MAX);
}

/* One piece on its way into one window. */
struct addition {
    const struct text_pattern *pattern;
    struct text_window *window;
    uint32_t piece;
    text_stream_fn *on_match;
    void *owner;
};

static void keep_last(struct buffer *buffer, size_t size)
{
    buffer_consume(buffer, buffer->length - MIN(buffer->length, size));
}

/* Reports the matches that end in what is new, and forgets what no later match can reach. */
static void search(const struct addition *addition)
{
    struct text_window *window = addition->window;
    if (window->searched == window->bytes.length)
        return;
    for (size_t i = 0; i < TEXT_PATTERN_FORMS; i++) {
        const struct buffer *form = &addition->pattern->forms[i];
        size_t from = window->searched - MIN(window->searched, form->length - 1);
        for (const uint8_t *at; (at = find(&window->bytes, from, form->data, form->length));) {
            from = (size_t)(at - window->bytes.data);
            addition->on_match(addition->owner, (const uint32_t *)window->pieces.data + from,
                               form->length);
            from += form->length;
        }
    }
    keep_last(&window->bytes, WINDOW);
    keep_last(&window->pieces, WINDOW * sizeof(uint32_t));
    window->searched = window->bytes.length;
}

static void put(const struct addition *addition, uint8_t byte)
{
    struct text_window *window = addition->window;
    if ((byte & 0xc0) != 0x80 || !window->steps.length)
        buffer_put_u8(&window->steps, 0);
    keep_last(&window->steps, WINDOW);
    if (!counts(addition->pattern, byte))
        return;
    window->steps.data[window->steps.length - 1]++;
    buffer_put_u8(&window->bytes, (uint8_t)tolower(byte));
    buffer_append(&window->pieces, &addition->piece, sizeof(addition->piece));
    if (window->bytes.length >= 4 * WINDOW)
        search(addition);
}

/* What was typed whole and then deleted still counts, so this searches first. */
static void take_back(const struct addition *addition)
{
    struct text_window *window = addition->window;
    search(addition);
    size_t size = window->steps.length ? window->steps.data[--window->steps.length] : 0;
    window->bytes.length -= MIN(size, window->bytes.length);
    window->pieces.length = window->bytes.length * sizeof(uint32_t);
    window->searched = window->bytes.length;
}

static void put_edited(const struct addition *addition, uint8_t byte)
{
    char *percent = addition->window->percent;
    size_t length = strlen(percent);
    if (length == 1 && isxdigit(byte)) {
        percent[1] = (char)byte;
        return;
    }
    if (length == 2 && isxdigit(byte))
        byte = (uint8_t)strtoul((char[]){percent[1], (char)byte, '\0'}, NULL, 16);
    else
        for (size_t i = 0; i < length; i++)
            put(addition, (uint8_t)percent[i]);
    memset(percent, 0, sizeof(addition->window->percent));

    if (byte == '%')
        *percent = '%';
    else if (byte == '\b' || byte == DELETE)
        take_back(addition);
    else
        put(addition, byte);
}

static void add_to_window(const struct addition *addition, const char *text,
                          void (*take)(const struct addition *addition, uint8_t byte))
{
    for (size_t skipped; *text; text += MAX(skipped, 1)) {
        skipped = wide_space_length(text);
        if (!is_in_escape(&addition->window->escape, (uint8_t)*text))
            take(addition, skipped ? ' ' : (uint8_t)*text);
    }
    search(addition);
}

void text_stream_add(struct text_stream *stream, const struct text_pattern *pattern,
                     const char *text, uint32_t piece, text_stream_fn *on_match, void *owner)
{
    add_to_window(&(struct addition){pattern, &stream->literal, piece, on_match, owner}, text, put);
    add_to_window(&(struct addition){pattern, &stream->edited, piece, on_match, owner}, text,
                  put_edited);
}

static void window_free(struct text_window *window)
{
    buffer_free(&window->bytes);
    buffer_free(&window->pieces);
    buffer_free(&window->steps);
}

void text_stream_free(struct text_stream *stream)
{
    window_free(&stream->literal);
    window_free(&stream->edited);
    *stream = (struct text_stream){0};
}
