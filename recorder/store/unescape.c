#include "recorder/store/unescape.h"

#include "common/percent.h"
#include "common/text.h"

#include <ctype.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#define CHARACTER_MAX 0x10ffff

static void put_character(struct buffer *out, uint32_t character)
{
    if (!character || character > CHARACTER_MAX || U_IS_SURROGATE(character))
        character = ' ';
    size_t size = 0;
    uint8_t *room = buffer_reserve(out, U8_MAX_LENGTH);
    U8_APPEND_UNSAFE(room, size, character);
    out->length += size;
}

/* Each reader returns the length of the escape at `text`, or 0. */

static size_t read_unit(const char *text, uint32_t *unit)
{
    const char *digits = text_after(text, "\\u");
    if (!digits || strnlen(digits, 4) < 4)
        return 0;
    uint8_t bytes[2];
    if (!text_to_bytes((char[]){digits[0], digits[1], digits[2], digits[3], '\0'}, bytes, 2))
        return 0;
    *unit = (uint32_t)bytes[0] << 8 | bytes[1];
    return strlen("\\u0000");
}

static size_t read_json(const char *text, uint32_t *character)
{
    if (text[1] && strchr("\\\"/bfnrt", text[1])) {
        *character = isalpha((unsigned char)text[1]) ? ' ' : (uint8_t)text[1];
        return 2;
    }
    uint32_t trail = 0;
    size_t size = read_unit(text, character);
    if (!size || !U16_IS_LEAD(*character) || !read_unit(text + size, &trail) ||
        !U16_IS_TRAIL(trail))
        return size;
    *character = (uint32_t)U16_GET_SUPPLEMENTARY(*character, trail);
    return 2 * size;
}

static size_t read_reference(const char *text, uint32_t *character)
{
    static const struct {
        const char *name;
        uint32_t character;
    } NAMED[] = {{"&amp;", '&'},  {"&lt;", '<'},    {"&gt;", '>'},
                 {"&quot;", '"'}, {"&apos;", '\''}, {"&nbsp;", ' '}};
    for (size_t i = 0; i < ARRAY_SIZE(NAMED); i++)
        if (text_after(text, NAMED[i].name)) {
            *character = NAMED[i].character;
            return strlen(NAMED[i].name);
        }
    if (text[1] != '#')
        return 0;
    bool is_hex = tolower((unsigned char)text[2]) == 'x';
    const char *digits = text + 2 + is_hex;
    size_t count = strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789");
    if (count == 0 || count > 7 || digits[count] != ';')
        return 0;
    *character = (uint32_t)strtoul(digits, NULL, is_hex ? 16 : 10);
    return (size_t)(digits - text) + count + 1;
}

bool unescape(struct buffer *out, const char *text)
{
    AUTO_BUFFER struct buffer bytes = {0};
    percent_decode(&bytes, text, strlen(text));
    bool changed = bytes.length != strlen(text);
    const char *at = buffer_text(&bytes), *end = at + bytes.length;
    for (size_t size; at < end; at += size) {
        uint32_t character;
        size = *at == '\\'  ? read_json(at, &character)
               : *at == '&' ? read_reference(at, &character)
                            : 0;
        changed |= size > 0;
        if (!size && !(size = text_decode_utf8(at, (size_t)(end - at), &character))) {
            character = (uint8_t)*at;
            size = 1;
        }
        put_character(out, character);
    }
    return changed;
}
