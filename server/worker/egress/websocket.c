#include "server/worker/egress/websocket.h"

#include "common/reader.h"

bool websocket_pass_header(struct websocket_reader *reader, struct buffer *input,
                           struct buffer *out)
{
    if (reader->remaining > 0)
        return true;
    struct reader header = reader_of(input->data, input->length);
    uint16_t start = reader_u16(&header);
    uint64_t length = start & 0x7f;
    if (length >= 126)
        length = length == 126 ? reader_u16(&header) : reader_u64(&header);
    uint32_t key = start & 0x80 ? reader_u32(&header) : 0;
    if (header.failed)
        return false;
    *reader = (struct websocket_reader){length, key};
    buffer_append(out, input->data, input->length - header.remaining);
    buffer_consume(input, input->length - header.remaining);
    return true;
}

void websocket_peek_payload(struct websocket_reader *reader, const struct buffer *input,
                            struct buffer *payload)
{
    buffer_clear(payload);
    buffer_append(payload, input->data, MIN(input->length, reader->remaining));
    reader->remaining -= payload->length;
    for (size_t i = 0; reader->key && i < payload->length; i++) {
        reader->key = reader->key << 8 | reader->key >> 24;
        payload->data[i] ^= (uint8_t)reader->key;
    }
}
