#include "guest-desktop/agent/websocket.h"

#include "common/reader.h"
#include "common/text.h"

#include <glib.h>

#define ACCEPT_SALT "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum {
    FINAL = 0x80,
    MASKED = 0x80,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
};

/* What follows `label` up to one of `ends`, or NULL. */
static char *copy_after(const char *head, const char *label, const char *ends)
{
    const char *found = strcasestr(head, label);
    return found ? xstrndup(found + strlen(label), strcspn(found + strlen(label), ends)) : NULL;
}

bool websocket_request_read(struct websocket_request *request, const char *head)
{
    *request = (struct websocket_request){
        .path = text_after(head, "GET /") ? copy_after(head, "GET ", " \r") : NULL,
        .origin = copy_after(head, "\r\nOrigin: ", "\r"),
        .key = copy_after(head, "\r\nSec-WebSocket-Key: ", "\r"),
    };
    return request->path && request->origin && request->key;
}

void websocket_request_clear(struct websocket_request *request)
{
    free(STEAL(request->path));
    free(STEAL(request->origin));
    free(STEAL(request->key));
}

void websocket_write_acceptance(struct buffer *out, const struct websocket_request *request)
{
    AUTO_FREE char *salted = xasprintf("%s" ACCEPT_SALT, request->key);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    guint8 digest[20];
    gsize size = sizeof(digest);
    g_checksum_update(checksum, (const guchar *)salted, -1);
    g_checksum_get_digest(checksum, digest, &size);
    g_autofree char *proof = g_base64_encode(digest, size);
    buffer_printf(out,
                  "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                  "Connection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n",
                  proof);
}

void websocket_write_frame(struct buffer *out, enum websocket_opcode opcode, bool final,
                           const void *data, size_t size)
{
    buffer_put_u8(out, (uint8_t)(opcode | (final ? FINAL : 0)));
    if (size < LENGTH_16) {
        buffer_put_u8(out, (uint8_t)size);
    } else if (size <= UINT16_MAX) {
        buffer_put_u8(out, LENGTH_16);
        buffer_put_u16(out, (uint16_t)size);
    } else {
        buffer_put_u8(out, LENGTH_64);
        buffer_put_u64(out, size);
    }
    buffer_append(out, data, size);
}

static bool read_header(struct websocket_frame *frame, struct buffer *input)
{
    struct reader header = reader_of(input->data, input->length);
    uint8_t first = reader_u8(&header), second = reader_u8(&header);
    uint64_t length = second & ~MASKED;
    if (length >= LENGTH_16)
        length = length == LENGTH_16 ? reader_u16(&header) : reader_u64(&header);
    uint32_t mask = second & MASKED ? reader_u32(&header) : 0;
    if (header.failed)
        return false;
    *frame = (struct websocket_frame){first & 0x0f, first & FINAL, length, mask};
    buffer_consume(input, input->length - header.remaining);
    return true;
}

bool websocket_read(struct websocket_frame *frame, struct buffer *input, struct buffer *payload)
{
    if (frame->remaining > 0 ? input->length == 0 : !read_header(frame, input))
        return false;
    buffer_clear(payload);
    buffer_append(payload, input->data, MIN(input->length, frame->remaining));
    buffer_consume(input, payload->length);
    frame->remaining -= payload->length;
    for (size_t i = 0; i < payload->length; i++) {
        frame->mask = frame->mask << 8 | frame->mask >> 24;
        payload->data[i] ^= (uint8_t)frame->mask;
    }
    return true;
}
