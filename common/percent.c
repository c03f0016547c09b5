#include "common/percent.h"

#include "common/text.h"

#include <ctype.h>

void percent_decode(struct buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = (uint8_t)text[i], decoded;
        if (byte == '%' && length - i > 2 &&
            text_to_bytes((char[]){text[i + 1], text[i + 2], '\0'}, &decoded, 1)) {
            byte = decoded;
            i += 2;
        }
        buffer_put_u8(out, byte);
    }
}

void percent_encode(struct buffer *out, const char *text, const char *keep)
{
    for (const uint8_t *c = (const uint8_t *)text; *c; c++) {
        if ((isascii(*c) && isalnum(*c)) || strchr(keep, *c))
            buffer_put_u8(out, *c);
        else
            buffer_printf(out, "%%%02X", *c);
    }
}
