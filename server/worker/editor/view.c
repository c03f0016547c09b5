#include "server/worker/editor/view.h"

#include "common/json.h"
#include "common/text.h"

static void append_utf8(struct buffer *out, uint32_t c)
{
    static const uint8_t LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    buffer_put_u8(out, (uint8_t)(LEADS[more] | c >> 6 * more));
    while (more-- > 0)
        buffer_put_u8(out, 0x80 | (c >> 6 * more & 0x3f));
}

static uint32_t unit_at(const struct buffer *file, size_t offset, bool big_endian)
{
    if (offset + 1 >= file->length)
        return 0;
    return (uint32_t)file->data[offset + !big_endian] << 8 | file->data[offset + big_endian];
}

/* iconv would load a module, which a confined worker cannot count on. */
static void decode_utf16(struct buffer *file, bool big_endian)
{
    struct buffer text = {0};
    for (size_t at = 2; at + 1 < file->length; at += 2) {
        uint32_t c = unit_at(file, at, big_endian), next = unit_at(file, at + 2, big_endian);
        if ((c & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            c = 0x10000 + ((c & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        append_utf8(&text, c);
    }
    buffer_free(file);
    *file = text;
}

bool view_decode(struct buffer *file, struct error *err)
{
    bool big_endian = unit_at(file, 0, true) == 0xfeff;
    if (big_endian || unit_at(file, 0, false) == 0xfeff)
        decode_utf16(file, big_endian);
    return !memchr(buffer_text(file), '\0', file->length) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "it is binary: neither text nor a PNG, JPEG, GIF or WebP picture");
}

/* The size of as much of the line as `*room` characters allow, which it uses up. */
static size_t take_characters(struct span line, size_t *room)
{
    size_t size = 0;
    for (uint32_t character; size<line.size && * room> 0; --*room)
        size += text_decode_utf8(line.data + size, line.size - size, &character) ?: 1;
    return size;
}

json_t *view_lines(struct span text, size_t first, size_t last, size_t max_characters,
                   struct error *err)
{
    size_t total = lines_count(text), shown = first - 1, room = max_characters;
    if (first > MAX(total, 1)) {
        error_set(err, ERROR_BAD_REQUEST, "there is no line %zu; the file has %zu lines", first,
                  total);
        return NULL;
    }
    AUTO_BUFFER struct buffer out = {0};
    bool truncated = false;
    struct span line;
    for (size_t number = 1; !truncated && number <= last && lines_next(&text, &line); number++) {
        if (number < first)
            continue;
        bool has_room = room > 0;
        size_t size = take_characters(line, &room);
        truncated = size < line.size || !has_room;
        if (truncated && number > first)
            break;
        buffer_append(&out, line.data, size);
        if (!truncated && text.data[-1] == '\n')
            buffer_put_u8(&out, '\n');
        room -= room > 0;
        shown = number;
    }
    return json_pack("{s:o, s:I, s:I, s:I, s:b}", "text", json_lossy(out.data, out.length),
                     "first_line", (json_int_t)first, "last_line", (json_int_t)shown, "total_lines",
                     (json_int_t)total, "truncated", truncated);
}
