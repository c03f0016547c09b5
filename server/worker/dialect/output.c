#include "server/worker/dialect/output.h"

#include "common/text.h"

#define GAP "\n[... %zu characters left out ...]\n"
#define GAP_ROOM 48

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += starts_character(*text);
    return count;
}

static const char *skip_characters(const char *text, size_t count)
{
    while (*text && (!starts_character(*text) || count-- > 0))
        text++;
    return text;
}

static json_t *shorten(const char *text, size_t length, size_t room)
{
    if (length <= room || room <= GAP_ROOM)
        return json_stringn(text, (size_t)(skip_characters(text, room) - text));
    size_t kept = room - GAP_ROOM;
    const char *gap = skip_characters(text, kept / 2);
    return json_sprintf("%.*s" GAP "%s", (int)(gap - text), text, length - kept,
                        skip_characters(gap, length - kept));
}

json_t *output_shorten(const json_t *result, size_t max_characters)
{
    const char *out = json_get_string(result, "stdout", "");
    const char *err = json_get_string(result, "stderr", "");
    size_t out_length = count_characters(out), err_length = count_characters(err);
    /* Each has half of the room, and whatever the other does not need. */
    size_t err_room = MIN(err_length, max_characters - MIN(out_length, max_characters / 2));
    return json_pack("{s:o, s:o}", "stdout", shorten(out, out_length, max_characters - err_room),
                     "stderr", shorten(err, err_length, err_room));
}

void output_add_line(struct buffer *out, const char *text)
{
    if (*text && out->length > 0 && out->data[out->length - 1] != '\n')
        buffer_put_u8(out, '\n');
    buffer_append_text(out, text);
}
