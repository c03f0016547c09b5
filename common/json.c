#include "common/json.h"

#include "common/clock.h"
#include "common/text.h"

#define LONG_STRING 4096
#define LONG_STRING_DEPTH 8 /* how deep json_write() looks for long strings */

/* Whether the first `length` bytes of some JSON end inside a string. */
static bool ends_in_string(const char *text, size_t length)
{
    bool inside = false;
    for (size_t i = 0; i < length; i += inside && text[i] == '\\' ? 2 : 1)
        inside ^= text[i] == '"';
    return inside;
}

const char *json_fault(const char *text, size_t length, const json_error_t *failure)
{
    if (length == 0)
        return "it is empty";
    if (text_looks_like_utf16(text, length))
        return "it " TEXT_UTF16_ADVICE;
    if (json_error_code(failure) == json_error_invalid_utf8)
        return "it is not UTF-8";

    /* Jansson's position is just past the token that it refused. */
    size_t end = MIN((size_t)failure->position, length);
    if (end == 0 || ends_in_string(text, end))
        return failure->text;
    char last = text[--end];
    if (last == '/' || last == '#')
        return "JSON has no comments";
    if (last == '`')
        return "remove the ``` lines around it";
    if (json_error_code(failure) != json_error_invalid_syntax || !strchr("]}", last))
        return failure->text;
    while (end > 0 && strchr(" \t\r\n", text[end - 1]))
        end--;
    return end > 0 && text[end - 1] == ',' ? "remove the comma after the last item" : failure->text;
}

json_t *json_parse(const void *text, size_t length, struct error *err)
{
    const char *start = length ? text : "";
    size_t skip = text_bom_size(start, length);

    json_error_t failure;
    json_t *value = json_loadb(start + skip, length - skip, JSON_REJECT_DUPLICATES, &failure);
    if (!value && json_error_code(&failure) == json_error_null_character)
        error_set(err, ERROR_BAD_REQUEST, "a JSON string at line %d, column %d holds \\u0000",
                  failure.line, failure.column);
    else if (!value)
        error_set(err, ERROR_BAD_REQUEST, "malformed JSON at line %d, column %d: %s", failure.line,
                  failure.column, json_fault(start + skip, length - skip, &failure));
    return value;
}

/* Whether `value` is a long string that needs no escapes, such as an image in base64. */
static bool is_long_and_plain(const json_t *value)
{
    typedef int8_t block __attribute__((vector_size(16)));
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    if (length < LONG_STRING)
        return false;

    /* The last block overlaps the one before it. Being signed, bytes past ASCII are below ' '. */
    block bytes, special = {0};
    for (size_t at = 0; at < length; at += sizeof(bytes)) {
        memcpy(&bytes, text + MIN(at, length - sizeof(bytes)), sizeof(bytes));
        special |= (bytes < ' ') | (bytes == '"') | (bytes == '\\');
    }
    return !memchr(&special, -1, sizeof(special));
}

static bool holds_long_string(json_t *value, int depth)
{
    const char *key;
    json_t *member;
    if (depth == 0 || json_is_string(value))
        return json_string_length(value) >= LONG_STRING;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (holds_long_string(json_array_get(value, i), depth - 1))
            return true;
    json_object_foreach(value, key, member)
        if (holds_long_string(member, depth - 1))
            return true;
    return false;
}

/* Jansson writes a string character by character, which for a screenshot takes longer than
 * capturing it. So long plain strings are copied directly, and Jansson writes every value that
 * contains none. */
static void dump(json_t *value, int depth, json_dump_callback_t put, void *out)
{
    if (is_long_and_plain(value)) {
        put("\"", 1, out);
        put(json_string_value(value), json_string_length(value), out);
        put("\"", 1, out);
    } else if (json_is_string(value) || !holds_long_string(value, depth)) {
        json_dump_callback(value, put, out, JSON_COMPACT | JSON_ENCODE_ANY);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            put(i ? "," : "[", 1, out);
            dump(json_array_get(value, i), depth - 1, put, out);
        }
        put("]", 1, out);
    } else {
        const char *before = "{", *key;
        json_t *member;
        json_object_foreach(value, key, member) {
            json_auto_t *name = json_string_nocheck(key);
            put(before, 1, out);
            dump(name, 0, put, out);
            put(":", 1, out);
            dump(member, depth - 1, put, out);
            before = ",";
        }
        put("}", 1, out);
    }
}

static int append_piece(const char *piece, size_t size, void *out)
{
    buffer_append(out, piece, size);
    return 0;
}

void json_write(struct buffer *out, const json_t *value)
{
    dump((json_t *)value, LONG_STRING_DEPTH, append_piece, out);
}

static int count_piece(const char *piece, size_t size, void *total)
{
    *(size_t *)total += size;
    return 0;
}

size_t json_written_size(const json_t *value)
{
    size_t total = 0;
    dump((json_t *)value, LONG_STRING_DEPTH, count_piece, &total);
    return total;
}

/* Each byte that is NUL or not part of valid UTF-8 becomes \xNN with `escape`, or else U+FFFD. */
static json_t *repaired_string(const char *text, size_t length, bool escape)
{
    AUTO_BUFFER struct buffer clean = {0};
    for (size_t at = 0; at < length;) {
        uint32_t character = 0;
        size_t size = text_decode_utf8(text + at, length - at, &character);
        if (character)
            buffer_append(&clean, text + at, size);
        else if (escape)
            buffer_printf(&clean, "\\x%02x", (uint8_t)text[at]);
        else
            buffer_append_text(&clean, "\xef\xbf\xbd");
        at += MAX(size, 1);
    }
    return json_stringn_nocheck(buffer_text(&clean), clean.length);
}

json_t *json_lossy(const void *bytes, size_t length)
{
    return repaired_string(bytes, length, false);
}

json_t *json_lossy_text(const char *text)
{
    return json_lossy(text, strlen(text));
}

json_t *json_escaped_text(const char *text)
{
    return repaired_string(text, strlen(text), true);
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

char *json_copy_string(const json_t *object, const char *name)
{
    const char *text = json_get_string(object, name, NULL);
    return text ? xstrdup(text) : NULL;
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

const char *json_keep_string(json_t *object, const char *key, char *text)
{
    json_object_set_new(object, key, json_string_nocheck(text));
    free(text);
    return json_get_string(object, key, NULL);
}

void json_replace(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = value;
}
