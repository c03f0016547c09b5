#include "server/daemon/e2b/desktop_text.h"

#include "common/text.h"
#include "policy/secret.h"

#include <stdlib.h>

#define HALF "\xef\xb7\x90" /* U+FDD0, which `type` refuses */
#define HALF_SIZE (sizeof(HALF) - 1 + 4)
#define ESCAPE_SIZE 6
#define HIGH 0xd800
#define LOW 0xdc00
#define PLACEHOLDER_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define USUAL_CHUNK 25

static bool is_half(unsigned unit, unsigned kind)
{
    return (unit & 0xfc00) == kind;
}

/* The four hexadecimal digits after `prefix`, or 0 if `text` does not start so. */
static unsigned read_unit(const char *text, const char *prefix)
{
    const char *rest = text_after(text, prefix);
    AUTO_FREE char *digits = rest ? xstrndup(rest, strnlen(rest, 4)) : NULL;
    uint8_t bytes[2];
    return digits && text_to_bytes(digits, bytes, 2) ? (unsigned)(bytes[0] << 8 | bytes[1]) : 0;
}

json_t *desktop_text_parse_message(const void *text, size_t size)
{
    if (memchr(text, 0, size))
        return NULL;
    AUTO_FREE char *message = xstrndup(text, size);
    const char *at = strstr(message, "\"xdotool type --delay ");
    if (!at)
        return NULL;
    AUTO_BUFFER struct buffer mended = {0};
    buffer_append(&mended, message, (size_t)(++at - message));
    for (size_t length; *at && *at != '"'; at += length) {
        unsigned unit = read_unit(at, "\\u");
        bool is_pair = is_half(unit, HIGH) && is_half(read_unit(at + ESCAPE_SIZE, "\\u"), LOW);
        length = is_pair ? 2 * ESCAPE_SIZE : unit ? ESCAPE_SIZE : *at == '\\' && at[1] ? 2 : 1;
        if (!is_pair && (is_half(unit, HIGH) || is_half(unit, LOW)))
            buffer_printf(&mended, HALF "%04x", unit);
        else
            buffer_append(&mended, at, length);
    }
    buffer_append_text(&mended, at);
    return json_parse(mended.data, mended.length, &(struct error){0});
}

static void put_pair(struct buffer *out, unsigned high, unsigned low)
{
    unsigned character = 0x10000 + ((high - HIGH) << 10 | (low - LOW));
    buffer_put_u8(out, (uint8_t)(0xf0 | character >> 18));
    for (int shift = 12; shift >= 0; shift -= 6)
        buffer_put_u8(out, 0x80 | (character >> shift & 0x3f));
}

enum likeness {
    UNLIKE,
    START_OF_PLACEHOLDER,
    PLACEHOLDER
};

static enum likeness compare_word(const char *word, const json_t *secrets)
{
    size_t length = strspn(word, PLACEHOLDER_CHARACTERS), index;
    enum likeness best = UNLIKE;
    const json_t *secret;
    json_array_foreach(secrets, index, secret) {
        const char *placeholder = json_get_string(secret, "typed_placeholder", "");
        if (length && strncmp(word, placeholder, length) == 0)
            best = MAX(best, placeholder[length] ? START_OF_PLACEHOLDER : PLACEHOLDER);
    }
    return best;
}

/* Where the start of a placeholder is that `text` ends with, or else its length. */
static size_t find_cut_placeholder(const char *text, const json_t *secrets)
{
    size_t start = strlen(text);
    while (start > 0 && strchr(PLACEHOLDER_CHARACTERS, text[start - 1]))
        start--;
    return compare_word(text + start, secrets) == START_OF_PLACEHOLDER ? start : strlen(text);
}

/* `unfinished` is {high} or {word, typed}: the start of a placeholder, and how much of it has been
 * typed. Nothing says that a chunk is the last, so such a start is held back only when it is
 * unmistakable and ends a full chunk. Any other is typed, and erased if the rest follows. */
bool desktop_text_join(json_t **unfinished, const char *text, const json_t *secrets,
                       struct desktop_chunk *chunk, struct error *err)
{
    json_auto_t *before = STEAL(*unfinished);
    size_t typed = (size_t)json_get_integer(before, "typed", 0), length = strlen(text);
    bool is_full = length >= USUAL_CHUNK;
    AUTO_BUFFER struct buffer joined = {0};
    buffer_append_text(&joined, json_get_string(before, "word", ""));

    unsigned high = (unsigned)json_get_integer(before, "high", 0), low = read_unit(text, HALF);
    if (high && is_half(low, LOW)) {
        put_pair(&joined, high, low);
        text += HALF_SIZE;
        length -= HALF_SIZE;
    }
    high = length >= HALF_SIZE ? read_unit(text + length - HALF_SIZE, HALF) : 0;
    high = is_half(high, HIGH) ? high : 0;
    buffer_append(&joined, text, high ? length - HALF_SIZE : length);
    const char *all = buffer_text(&joined);
    if (strstr(all, HALF))
        return error_set(err, ERROR_BAD_REQUEST, "the text has half of a surrogate pair");

    *chunk = (struct desktop_chunk){0};
    if (compare_word(all, secrets) == PLACEHOLDER) {
        chunk->erase = typed;
        typed = 0;
    }
    size_t end = joined.length, cut = high ? end : find_cut_placeholder(all, secrets);
    if (is_full && text_after(all + cut, SECRET_PLACEHOLDER_PREFIX))
        end = MAX(cut, typed);
    if (high)
        *unfinished = json_pack("{si}", "high", (int)high);
    else if (all[cut])
        *unfinished = json_pack("{ss sI}", "word", all + cut, "typed", (json_int_t)(end - cut));
    if (end > typed || !*unfinished)
        chunk->text = xstrndup(all + typed, end - typed);
    return true;
}
