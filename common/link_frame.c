#include "common/link_frame.h"

static const struct {
    size_t least, most;
} PAYLOAD_SIZES[] = {
    [LINK_OPEN] = {2, LINK_JSON_MAX},
    [LINK_DATA] = {1, LINK_DATA_MAX},
    [LINK_LAST] = {0, LINK_DATA_MAX},
    [LINK_CREDIT] = {4, 4},
    [LINK_END] = {0, 0},
    [LINK_CLOSE] = {2, LINK_JSON_MAX},
    [LINK_FAIL] = {2, LINK_JSON_MAX},
    [LINK_HOLD] = {0, 0},
    [LINK_PROCEED] = {0, 0},
    [LINK_REDIAL] = {0, 0},
};

enum parse_status link_frame_parse(const uint8_t *data, size_t size, struct link_frame *frame,
                                   struct error *err)
{
    struct reader reader = reader_of(data, size);
    uint32_t type = reader_u32(&reader);
    frame->stream = reader_u32(&reader);
    frame->size = reader_u32(&reader);
    if (reader.failed)
        return PARSE_NEED_MORE;

    if (type < LINK_OPEN || type >= ARRAY_SIZE(PAYLOAD_SIZES)) {
        error_set(err, ERROR_GUEST_FAILED, "unknown frame type %u", type);
        return PARSE_ERROR;
    }
    if (frame->size < PAYLOAD_SIZES[type].least || frame->size > PAYLOAD_SIZES[type].most) {
        error_set(err, ERROR_GUEST_FAILED, "a frame of type %u cannot hold %zu bytes", type,
                  frame->size);
        return PARSE_ERROR;
    }
    frame->type = (enum link_frame_type)type;
    frame->payload = reader_bytes(&reader, frame->size);
    return reader.failed ? PARSE_NEED_MORE : PARSE_DONE;
}

void link_frame_write(struct buffer *out, const struct link_frame *frame)
{
    buffer_put_u32(out, frame->type);
    buffer_put_u32(out, frame->stream);
    buffer_put_u32(out, (uint32_t)frame->size);
    buffer_append(out, frame->payload, frame->size);
}
