#include "server/daemon/e2b/envelope.h"

#include "server/daemon/e2b/desktop_text.h"

static bool check_head(uint8_t flags, size_t size, size_t limit, struct error *err)
{
    if (flags == ENVELOPE_COMPRESSED)
        return error_set(err, ERROR_UNSUPPORTED, "Deskbox takes no compressed Connect frames");
    if (flags != ENVELOPE_MESSAGE)
        return error_set(err, ERROR_BAD_REQUEST,
                         "a client's Connect frame starts with the byte 0, not %u", flags);
    return size <= limit ||
           error_set(err, ERROR_TOO_LARGE,
                     "a Connect frame has %zu bytes, and may have %zu (limit call_bytes)", size,
                     limit);
}

enum parse_status envelope_take(struct buffer *input, size_t limit, json_t **message,
                                struct error *err)
{
    struct reader reader = reader_of(input->data, input->length);
    uint8_t flags = reader_u8(&reader);
    size_t size = reader_u32(&reader);
    if (reader.failed)
        return PARSE_NEED_MORE;
    if (!check_head(flags, size, limit, err))
        return PARSE_ERROR;
    const uint8_t *text = reader_bytes(&reader, size);
    if (reader.failed)
        return PARSE_NEED_MORE;
    json_auto_t *parsed = json_parse(text, size, err) ?: desktop_text_parse_message(text, size);
    if (!json_is_object(parsed)) {
        error_set(err, ERROR_BAD_REQUEST, "a Connect frame must hold a JSON object%s%s",
                  parsed ? "" : ": ", parsed ? "" : err->message);
        return PARSE_ERROR;
    }
    buffer_consume(input, input->length - reader.remaining);
    *message = STEAL(parsed);
    return PARSE_DONE;
}

void envelope_put(struct buffer *out, uint8_t flags, const json_t *message)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, message);
    buffer_put_u8(out, flags);
    buffer_put_u32(out, (uint32_t)text.length);
    buffer_append(out, text.data, text.length);
}
