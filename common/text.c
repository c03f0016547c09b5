#include "common/text.h"

#include <ctype.h>

static const char HEX_DIGITS[] = "0123456789abcdef";

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_is_token(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
            return false;
    return *text;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_copy(char *destination, size_t capacity, const char *text)
{
    size_t length = strnlen(text, capacity - 1);
    memcpy(destination, text, length);
    destination[length] = '\0';
    return text[length] == '\0';
}

char *text_trim(char *text, const char *unwanted)
{
    text += strspn(text, unwanted);
    for (size_t end = strlen(text); end && strchr(unwanted, text[end - 1]);)
        text[--end] = '\0';
    return text;
}

void text_make_lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

void text_make_upper(char *text)
{
    for (; *text; text++)
        *text = (char)toupper((unsigned char)*text);
}

size_t text_bom_size(const char *text, size_t length)
{
    return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool text_looks_like_utf16(const char *text, size_t length)
{
    return memchr(text, '\0', length);
}

size_t text_fitting(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

size_t text_whole_characters(const uint8_t *data, size_t size)
{
    enum {
        UTF8_LONGEST = 4
    };
    for (size_t back = 1; back < UTF8_LONGEST && back <= size; back++) {
        const uint8_t *lead = data + size - back;
        uint32_t character;
        if (*lead >= 0xc0 && !text_decode_utf8((const char *)lead, back, &character))
            return size - back;
    }
    return size;
}

size_t text_decode_utf8(const char *text, size_t length, uint32_t *character)
{
    static const uint32_t SMALLEST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (length == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *character = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t value = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if (i >= length || (bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    if (value < SMALLEST[size] || value > 0x10ffff || surrogate)
        return 0;
    *character = value;
    return size;
}

bool text_is_typeable(uint32_t character)
{
    bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
    bool noncharacter =
        (character >= 0xfdd0 && character <= 0xfdef) || (character & 0xfffe) == 0xfffe;
    return character == '\t' || character == '\n' || character == '\r' ||
           !(control || noncharacter);
}

void text_to_latin1(const char *text, size_t length, struct buffer *out)
{
    for (size_t at = 0; at < length;) {
        uint32_t character = '?';
        size_t size = text_decode_utf8(text + at, length - at, &character);
        buffer_put_u8(out, character <= UINT8_MAX ? (uint8_t)character : '?');
        at += MAX(size, 1);
    }
}

void text_make_printable(char *text)
{
    for (size_t remaining = strlen(text); remaining > 0;) {
        uint32_t character = 0;
        size_t size = text_decode_utf8(text, remaining, &character);
        if (size == 0)
            size = 1;
        if (character < 0x20 || (character >= 0x7f && character < 0xa0))
            memset(text, '?', size);
        text += size;
        remaining -= size;
    }
}

bool text_to_unsigned(const char *text, uint64_t maximum, uint64_t *value)
{
    uint64_t number = 0;
    do {
        if (!isdigit((unsigned char)*text) || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, *text - '0', &number) || number > maximum)
            return false;
    } while (*++text);
    *value = number;
    return true;
}

void text_from_bytes(char *hex, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size > 0; size--, byte++) {
        *hex++ = HEX_DIGITS[*byte >> 4];
        *hex++ = HEX_DIGITS[*byte & 0xf];
    }
    *hex = '\0';
}

bool text_to_bytes(const char *hex, void *bytes, size_t size)
{
    if (strlen(hex) != 2 * size)
        return false;
    for (uint8_t *byte = bytes; *hex; hex += 2, byte++) {
        const char *high = strchr(HEX_DIGITS, tolower((unsigned char)hex[0]));
        const char *low = strchr(HEX_DIGITS, tolower((unsigned char)hex[1]));
        if (!high || !low)
            return false;
        *byte = (uint8_t)((high - HEX_DIGITS) << 4 | (low - HEX_DIGITS));
    }
    return true;
}

void text_replace(char **place, const char *text)
{
    AUTO_FREE char *old = *place;
    *place = text ? xstrdup(text) : NULL;
}
