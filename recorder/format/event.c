#include "recorder/format/event.h"

#include "common/reader.h"
#include "common/text.h"

#include <string.h>
#include <zstd.h>

enum {
    TYPE_LENGTH_MAX = 63,
    COMPRESS_FROM = 512,
    COMPRESSION_LEVEL = 1,
};

enum encoding {
    ENCODING_PLAIN,
    ENCODING_ZSTD,
};

static bool type_is_valid(const char *type)
{
    size_t length = strspn(type, "abcdefghijklmnopqrstuvwxyz0123456789_.");
    return length > 0 && length <= TYPE_LENGTH_MAX && !type[length];
}

static void write_object(struct buffer *out, const json_t *object, const char *fallback)
{
    if (json_is_object(object))
        json_write(out, object);
    else
        buffer_append_text(out, fallback);
}

bool event_encode(struct buffer *out, const char *type, const json_t *actor, const json_t *data,
                  struct error *err)
{
    if (!type_is_valid(type))
        return error_set(err, ERROR_BAD_REQUEST, "an event's type must match [a-z0-9_.]{1,63}");

    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "{\"type\":\"%s\",\"actor\":", type);
    write_object(&text, actor, "null");
    buffer_append_text(&text, ",\"data\":");
    write_object(&text, data, "{}");
    buffer_append_text(&text, "}");
    if (text.length > EVENT_JSON_MAX)
        return error_set(err, ERROR_TOO_LARGE, "the %s event is larger than 16 MiB", type);

    /* Jansson can write JSON that it refuses to parse: deep nesting, NULs. One such event would
     * make every reader treat the file as damaged. */
    json_auto_t *readable = json_parse(text.data, text.length, err);
    if (!readable)
        return error_prefix(err, "the %s event could not be read back", type);

    if (text.length < COMPRESS_FROM) {
        buffer_put_u8(out, ENCODING_PLAIN);
        buffer_append(out, text.data, text.length);
        return true;
    }
    buffer_put_u8(out, ENCODING_ZSTD);
    size_t bound = ZSTD_compressBound(text.length);
    size_t size =
        ZSTD_compress(buffer_reserve(out, bound), bound, text.data, text.length, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        return error_set(err, ERROR_INTERNAL, "zstd: %s", ZSTD_getErrorName(size));
    out->length += size;
    return true;
}

static bool expand(struct span packed, struct buffer *out)
{
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size == 0 || size > EVENT_JSON_MAX)
        return false;
    if (ZSTD_decompress(buffer_reserve(out, size), size, packed.data, packed.size) != size)
        return false;
    out->length += size;
    return true;
}

json_t *event_decode(struct span content, size_t *json_size, struct error *err)
{
    struct reader reader = reader_of(content.data, content.size);
    uint8_t encoding = reader_u8(&reader);
    struct span text = {reader.data, reader.remaining};

    AUTO_BUFFER struct buffer expanded = {0};
    if (encoding == ENCODING_ZSTD && expand(text, &expanded)) {
        text = span_of(&expanded);
    } else if (encoding != ENCODING_PLAIN || text.size > EVENT_JSON_MAX) {
        error_set(err, ERROR_INTERNAL, "its event cannot be decompressed");
        return NULL;
    }
    if (json_size)
        *json_size = text.size;

    json_auto_t *event = json_parse(text.data, text.size, err);
    json_t *actor = json_object_get(event, "actor");
    if (json_object_size(event) != 3 || !type_is_valid(json_get_string(event, "type", "")) ||
        !(json_is_object(actor) || json_is_null(actor)) ||
        !json_is_object(json_object_get(event, "data"))) {
        error_set(err, ERROR_INTERNAL, "its event is malformed");
        return NULL;
    }
    return STEAL(event);
}

bool event_is_erasable(const char *type)
{
    return !text_after(type, EVENT_NOTE_PREFIX) || text_equal(type, EVENT_ANNOTATED);
}
