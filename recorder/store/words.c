#include "recorder/store/words.h"

#include "common/crypto.h"
#include "common/text.h"
#include "recorder/store/unescape.h"

#include <ctype.h>

enum {
    QUERY_LENGTH_MAX = 1024,
    QUERY_WORDS_MAX = 32,
    NAME_WORD_LENGTH = 16,
    SNIPPET_LENGTH_MAX = 400,
    ESCAPE = 0x1b,
};

#define WORD_BREAK "\xe2\x80\x8b" /* a zero-width space */
/* Starts the word for an actor or a type. It is a private character, which text loses on its way
 * in, so a query needs no column filter: one would slow a long search by a fifth. */
#define NAME_MARK 0x10fffd
#define NAME_MARK_UTF8 "\xf4\x8f\xbf\xbd"
#define BLANKS " \t\r\n"

/* These scripts put no spaces between words. Each character is indexed as a word of its own, and a
 * query finds any run of them as a phrase. */
static bool is_word_by_itself(uint32_t character)
{
    static const struct {
        uint32_t first, last;
    } RANGES[] = {
        {0x0e00, 0x0eff},   /* Thai, Lao */
        {0x1000, 0x109f},   /* Myanmar */
        {0x1780, 0x17ff},   /* Khmer */
        {0x2100, 0x2bff},   /* symbols */
        {0x2e80, 0xd7ff},   /* Chinese, Japanese, Korean */
        {0xf900, 0xfaff},   /* more ideographs */
        {0xff66, 0xff9f},   /* narrow katakana */
        {0x1f000, 0x3ffff}, /* emoji, rare ideographs */
    };
    for (size_t i = 0; i < ARRAY_SIZE(RANGES) && character >= RANGES[i].first; i++)
        if (character <= RANGES[i].last)
            return true;
    return character == 0xa9 || character == 0xae || character == 0xb0; /* ©, ® and ° */
}

/* The length of a control sequence or an operating system command, such as a colour or a title. */
static size_t escape_length(const char *text, size_t length)
{
    size_t end = 2;
    if (length > 1 && text[1] == '[')
        while (end < length && (text[end++] < '@'))
            continue;
    else if (length > 1 && text[1] == ']')
        end += strcspn(text + end, "\a\x1b\n");
    else if (length < 2 || text[1] & 0x80)
        end = 1;
    return MIN(end, length);
}

/* A voicing mark joins the kana before it, and the two fold into one character. */
static bool is_voicing_mark(uint32_t character)
{
    return character == 0x3099 || character == 0x309a || character == 0xff9e || character == 0xff9f;
}

static const char *tail_of(struct buffer *out)
{
    return buffer_text(out) + out->length - MIN(out->length, strlen(WORD_BREAK));
}

static void append_words(struct buffer *out, const char *text, size_t length)
{
    for (size_t size; length && out->length < WORDS_PER_EVENT_MAX; text += size, length -= size) {
        uint32_t character = (uint8_t)*text;
        size = character < 0x80 ? 1 : text_decode_utf8(text, length, &character);
        if (character == ESCAPE) {
            size = escape_length(text, length);
        } else if (!size || character < ' ' || character == 0x7f || character == NAME_MARK) {
            size = MAX(size, 1);
            buffer_put_u8(out, ' ');
        } else if (is_voicing_mark(character) && text_ends_with(tail_of(out), WORD_BREAK)) {
            out->length -= strlen(WORD_BREAK);
            buffer_printf(out, "%.*s" WORD_BREAK, (int)size, text);
        } else if (is_word_by_itself(character)) {
            buffer_printf(out, WORD_BREAK "%.*s" WORD_BREAK, (int)size, text);
        } else if (character != 0xfe0f) { /* U+FE0F only asks for an emoji's coloured form */
            buffer_append(out, text, size);
        }
    }
}

/* The text as it stands, and again for each layer of escaping that it has. */
static void append_decodings(struct buffer *out, const char *text, int layers)
{
    if (out->length)
        buffer_put_u8(out, ' ');
    append_words(out, text, strlen(text));
    AUTO_BUFFER struct buffer plain = {0};
    if (layers && out->length < WORDS_PER_EVENT_MAX && strpbrk(text, "%\\&") &&
        unescape(&plain, text))
        append_decodings(out, buffer_text(&plain), layers - 1);
}

static bool holds_pixels(const char *key)
{
    return text_equal(key, "image") || text_equal(key, "cursor");
}

/* Jansson's parser bounds the depth. */
void words_of_event(struct buffer *out, const json_t *data)
{
    if (json_string_length(data) && out->length < WORDS_PER_EVENT_MAX)
        append_decodings(out, json_string_value(data), UNESCAPE_LAYERS_MAX);
    for (size_t i = 0; i < json_array_size(data); i++)
        words_of_event(out, json_array_get(data, i));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)data, key, value)
        if (!holds_pixels(key) || (json_is_string(value) && json_string_length(value) < 256))
            words_of_event(out, value);
}

void words_of_labels(struct buffer *out, const json_t *labels)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)labels, name, value) {
        append_decodings(out, name, 0);
        words_of_event(out, value);
    }
}

/* A hash, so that a name is one word whatever it holds, and matches only as a whole. */
static void append_name_word(struct buffer *out, const char *name)
{
    buffer_append_text(out, NAME_MARK_UTF8);
    buffer_append(out, crypto_sha256(name, strlen(name)).text, NAME_WORD_LENGTH);
    buffer_put_u8(out, ' ');
}

void words_of_actor(struct buffer *out, const json_t *actor)
{
    static const char *const FIELDS[] = {"subject", "kind", "role", "token_id"};
    for (size_t i = 0; i < ARRAY_SIZE(FIELDS); i++) {
        const char *name = json_get_string(actor, FIELDS[i], NULL);
        if (name)
            append_name_word(out, name);
    }
}

/* The leading line break distinguishes a type from an actor of the same name. */
static void append_type_word(struct buffer *out, const char *type)
{
    AUTO_FREE char *name = xasprintf("\n%s", type);
    append_name_word(out, name);
}

void words_of_type(struct buffer *out, const char *type)
{
    append_type_word(out, type);
    const char *dot = strchr(type, '.');
    AUTO_FREE char *family = dot ? xasprintf("%.*s.*", (int)(dot - type), type) : NULL;
    if (family)
        append_type_word(out, family);
}

/* Whether the last word is short enough for the prefix index. When unsure, it returns false. */
static bool ends_in_short_word(const char *text, size_t length)
{
    size_t letters = 0;
    while (letters < length && isalnum((unsigned char)text[length - 1 - letters]))
        letters++;
    return letters > 0 && letters <= WORDS_SHORT_PREFIX &&
           (letters == length || ispunct((unsigned char)text[length - 1 - letters]) ||
            text[length - 1 - letters] == ' ');
}

/* Takes a word or a quoted phrase from `text` and returns what follows it. */
static const char *append_phrase(struct buffer *out, const char *text, bool *has_long_prefix)
{
    bool quoted = *text == '"';
    text += quoted;
    size_t length = strcspn(text, quoted ? "\"" : "\"" BLANKS);
    buffer_put_u8(out, '"');
    append_words(out, text, length);
    bool is_prefix = length > 1 && text[length - 1] == '*';
    *has_long_prefix |= is_prefix && !ends_in_short_word(text, length - 1);
    buffer_append_text(out, is_prefix ? "\" * " : "\" ");
    return text + length + (quoted && text[length]);
}

bool words_query(struct buffer *out, const char *text, const char *actor, const char *type,
                 bool *has_long_prefix, struct error *err)
{
    *has_long_prefix = false;
    if (text && strlen(text) > QUERY_LENGTH_MAX)
        return error_set(err, ERROR_BAD_REQUEST, "q is longer than %d bytes", QUERY_LENGTH_MAX);

    int words = 0;
    while (text && *(text += strspn(text, BLANKS))) {
        if (words++ == QUERY_WORDS_MAX)
            return error_set(err, ERROR_BAD_REQUEST, "q has more than %d words", QUERY_WORDS_MAX);
        text = append_phrase(out, text, has_long_prefix);
    }
    if (actor)
        append_name_word(out, actor);
    if (type)
        append_type_word(out, type);
    return true;
}

void words_query_any_actor(struct buffer *out, const json_t *names)
{
    buffer_append_text(out, out->length ? "AND (" : "(");
    for (size_t i = 0; i < json_array_size(names); i++) {
        buffer_append_text(out, i ? "OR " : "");
        append_name_word(out, json_string_value(json_array_get(names, i)));
    }
    buffer_put_u8(out, ')');
}

json_t *words_to_snippet(const char *indexed)
{
    AUTO_BUFFER struct buffer plain = {0};
    json_t *pieces = json_array();
    size_t start = 0; /* of the piece under way */
    while (*indexed && (plain.length < SNIPPET_LENGTH_MAX || (*indexed & 0xc0) == 0x80)) {
        const char *after_break = text_after(indexed, WORD_BREAK);
        uint8_t byte = (uint8_t)*indexed;
        indexed = after_break ? after_break : indexed + 1;
        if (byte == (json_array_size(pieces) % 2 ? *WORDS_MATCH_END : *WORDS_MATCH_START)) {
            json_array_append_new(pieces,
                                  json_lossy(buffer_text(&plain) + start, plain.length - start));
            start = plain.length;
        } else if (!after_break && byte >= ' ') {
            buffer_put_u8(&plain, byte);
        }
    }
    json_array_append_new(pieces, json_lossy(buffer_text(&plain) + start, plain.length - start));
    return json_pack("{so so}", "snippet", json_lossy(plain.data, plain.length), "pieces", pieces);
}
