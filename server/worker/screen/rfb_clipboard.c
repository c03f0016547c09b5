#include "server/worker/screen/rfb_clipboard.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

#include <rfb/rfbproto.h>
#include <zlib.h>

static void write_header(struct buffer *out, int64_t length)
{
    buffer_append(out, (uint8_t[]){rfbServerCutText, 0, 0, 0}, 4);
    buffer_put_u32(out, (uint32_t)length);
}

static void write_extended(struct buffer *out, uint32_t actions, const void *payload, size_t size)
{
    write_header(out, -(int64_t)(sizeof(actions) + size));
    buffer_put_u32(out, actions | rfbExtendedClipboard_Text);
    buffer_append(out, payload, size);
}

void rfb_clipboard_write_capabilities(struct buffer *out)
{
    AUTO_BUFFER struct buffer limit = {0};
    buffer_put_u32(&limit, LIMIT_CLIPBOARD);
    write_extended(
        out, rfbExtendedClipboard_Caps | rfbExtendedClipboard_Notify | rfbExtendedClipboard_Provide,
        limit.data, limit.length);
}

static void write_latin1(struct buffer *out, const char *text, size_t length)
{
    AUTO_BUFFER struct buffer latin1 = {0};
    text_to_latin1(text, length, &latin1);
    write_header(out, (int64_t)latin1.length);
    buffer_append(out, latin1.data, latin1.length);
}

static void write_utf8(struct buffer *out, const char *text, size_t length)
{
    AUTO_BUFFER struct buffer lines = {0};
    for (size_t at = 0; at < length; at++) {
        if (text[at] == '\n' && (at == 0 || text[at - 1] != '\r'))
            buffer_put_u8(&lines, '\r');
        buffer_put_u8(&lines, (uint8_t)text[at]);
    }
    AUTO_BUFFER struct buffer plain = {0};
    buffer_put_u32(&plain, (uint32_t)lines.length + 1);
    buffer_append(&plain, buffer_text(&lines), lines.length + 1);

    uLongf size = compressBound(plain.length);
    AUTO_FREE uint8_t *deflated = xmalloc(size);
    if (compress2(deflated, &size, plain.data, plain.length, Z_BEST_SPEED) == Z_OK)
        write_extended(out, rfbExtendedClipboard_Provide, deflated, size);
}

void rfb_clipboard_write_text(struct buffer *out, bool extended, const char *text, size_t length)
{
    (extended ? write_utf8 : write_latin1)(out, text, length);
}

/* Stops at a NUL, and turns CRLF into LF. */
static json_t *read_text(struct reader bytes, bool latin1)
{
    AUTO_BUFFER struct buffer text = {0};
    for (uint8_t byte; (byte = reader_u8(&bytes)) != '\0';) {
        if (byte == '\n' && text.length > 0 && text.data[text.length - 1] == '\r')
            text.length--;
        if (latin1 && byte >= 0x80)
            buffer_append(&text, (uint8_t[]){0xc0 | byte >> 6, 0x80 | (byte & 0x3f)}, 2);
        else
            buffer_put_u8(&text, byte);
    }
    return json_lossy(buffer_text(&text), text.length);
}

/* Viewers flush the stream rather than finish it, so it is enough that the bytes come out. */
static bool inflate_exactly(z_stream *stream, void *out, size_t size)
{
    stream->next_out = out;
    stream->avail_out = (uInt)size;
    inflate(stream, Z_SYNC_FLUSH);
    return stream->avail_out == 0;
}

static json_t *read_deflated(struct reader bytes)
{
    z_stream stream = {.next_in = (Bytef *)bytes.data, .avail_in = (uInt)bytes.remaining};
    if (inflateInit(&stream) != Z_OK)
        return NULL;
    json_t *text = NULL;
    uint8_t header[4] = {0};
    bool has_header = inflate_exactly(&stream, header, sizeof(header));
    struct reader reader = reader_of(header, sizeof(header));
    size_t size = reader_u32(&reader);
    if (has_header && size <= LIMIT_CLIPBOARD + 1) {
        AUTO_FREE uint8_t *plain = xmalloc(size + 1);
        if (inflate_exactly(&stream, plain, size))
            text = read_text(reader_of(plain, size), false);
    }
    inflateEnd(&stream);
    return text;
}

bool rfb_clipboard_read(const struct rfb_event *event, json_t **text, struct buffer *reply,
                        struct error *err)
{
    struct reader bytes = event->bytes;
    uint32_t flags = event->extended ? reader_u32(&bytes) : 0;
    bool offers_text = (flags & rfbExtendedClipboard_Text) && !(flags & rfbExtendedClipboard_Caps);
    *text = NULL;
    if (!event->extended) {
        *text = read_text(bytes, true);
    } else if (offers_text && (flags & rfbExtendedClipboard_Provide)) {
        *text = read_deflated(bytes);
    } else {
        if (offers_text && (flags & rfbExtendedClipboard_Notify))
            write_extended(reply, rfbExtendedClipboard_Request, NULL, 0);
        return true;
    }
    if (*text && json_string_length(*text) <= LIMIT_CLIPBOARD)
        return true;
    json_decref(STEAL(*text));
    return error_set(err, ERROR_BAD_REQUEST, "its clipboard is malformed or longer than %d bytes",
                     (int)LIMIT_CLIPBOARD);
}
