#include "common/json.h"

#include "common/clock.h"
#include "common/text.h"

json_t *json_parse(const void *text, size_t length, struct error *err)
{
    static const char mark[] = "\xef\xbb\xbf";
    const char *start = length ? text : "";
    size_t skip = length >= strlen(mark) && !memcmp(start, mark, strlen(mark)) ? strlen(mark) : 0;

    json_error_t failure;
    json_t *value = json_loadb(start + skip, length - skip, JSON_REJECT_DUPLICATES, &failure);
    if (!value && json_error_code(&failure) == json_error_null_character)
        error_set(err, ERROR_BAD_REQUEST, "a JSON string at line %d, column %d holds \\u0000",
                  failure.line, failure.column);
    else if (!value)
        error_set(err, ERROR_BAD_REQUEST, "malformed JSON at line %d, column %d: %s", failure.line,
                  failure.column, failure.text);
    return value;
}

static int append_piece(const char *piece, size_t size, void *out)
{
    buffer_append(out, piece, size);
    return 0;
}

void json_write(struct buffer *out, const json_t *value)
{
    json_dump_callback(value, append_piece, out, JSON_COMPACT | JSON_ENCODE_ANY);
}

json_t *json_lossy(const void *bytes, size_t length)
{
    AUTO_BUFFER struct buffer clean = {0};
    for (const char *text = bytes; length > 0;) {
        uint32_t character = 0;
        size_t size = text_decode_utf8(text, length, &character);
        if (character) {
            buffer_append(&clean, text, size);
        } else {
            buffer_append_text(&clean, "\xef\xbf\xbd");
            size = 1;
        }
        text += size;
        length -= size;
    }
    return json_stringn_nocheck(buffer_text(&clean), clean.length);
}

json_t *json_time(int64_t wall_ms)
{
    return wall_ms ? json_string(clock_format(wall_ms).text) : json_null();
}

const char *json_get_string(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

bool json_get_boolean(const json_t *object, const char *key, bool fallback)
{
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

bool json_array_has_string(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_equal(json_string_value(json_array_get(array, i)), text))
            return true;
    return false;
}
