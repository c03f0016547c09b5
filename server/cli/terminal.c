#include "server/cli/terminal.h"

#include "common/buffer.h"
#include "common/text.h"

#include <locale.h>
#include <sys/ioctl.h>
#include <wchar.h>

#define USUAL_COLUMNS 80

static bool is_harmless(uint32_t character)
{
    /* A right-to-left override could make an approval's URL read as another. */
    bool reorders = character == 0x61c || character == 0x200e || character == 0x200f ||
                    (character >= 0x2028 && character <= 0x202e) ||
                    (character >= 0x2066 && character <= 0x2069);
    return character >= 0x20 && (character < 0x7f || character >= 0xa0) && !reorders;
}

char *terminal_safe(const char *text, size_t length, bool lines)
{
    AUTO_BUFFER struct buffer safe = {0};
    for (const char *end = text + length; text < end;) {
        uint32_t character = 0;
        size_t size = text_decode_utf8(text, (size_t)(end - text), &character);
        bool ends_line =
            character == '\n' || (character == '\r' && text + 1 < end && text[1] == '\n');
        if (is_harmless(character) || (lines && (ends_line || character == '\t')))
            buffer_append(&safe, text, size);
        else
            buffer_put_u8(&safe, '?');
        text += MAX(size, 1);
    }
    return xstrdup(buffer_text(&safe));
}

/* Returns the length of the longest start of `text` that takes at most `*width` columns, and leaves
 * there how many it takes. */
static size_t measure(const char *text, size_t *width)
{
    /* The program's own locale stays "C", whatever the user's is. */
    static locale_t unicode;
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(unicode);

    size_t length = strlen(text), used = 0, columns = 0;
    uint32_t character;
    for (size_t size; (size = text_decode_utf8(text + used, length - used, &character));) {
        size_t more = (size_t)abs(wcwidth((wchar_t)character));
        if (columns + more > *width)
            break;
        columns += more;
        used += size;
    }
    uselocale(before);
    *width = columns;
    return used;
}

size_t terminal_width(const char *text)
{
    size_t width = SIZE_MAX;
    measure(text, &width);
    return width;
}

char *terminal_fit(const char *text, size_t width)
{
    if (terminal_width(text) <= width)
        return xstrdup(text);
    size_t room = MAX(width, 1) - 1;
    return xasprintf("%.*s…", (int)measure(text, &room), text);
}

size_t terminal_columns(FILE *out)
{
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

char *terminal_size(uint64_t bytes)
{
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < ARRAY_SIZE(UNITS); unit++)
        amount /= 1024;
    return xasprintf("%.*f %s", unit > 0, amount, UNITS[unit]);
}
