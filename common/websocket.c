#include "common/websocket.h"

#include "common/reader.h"

enum {
    FINAL = 0x80,
    MASKED = 0x80,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
};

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
