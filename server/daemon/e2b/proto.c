#include "server/daemon/e2b/proto.h"

#include "common/crypto.h"
#include "common/text.h"

#include <ctype.h>
#include <inttypes.h>

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"

json_t *proto_field(const json_t *message, const char *name)
{
    json_t *value = json_object_get(message, name);
    if (!value) {
        AUTO_BUFFER struct buffer snake = {0};
        for (const char *letter = name; *letter; letter++) {
            if (isupper((uint8_t)*letter))
                buffer_put_u8(&snake, '_');
            buffer_put_u8(&snake, (uint8_t)tolower((uint8_t)*letter));
        }
        value = json_object_get(message, buffer_text(&snake));
    }
    return json_is_null(value) ? NULL : value;
}

static bool must_be(const char *name, const char *what, struct error *err)
{
    return error_set(err, ERROR_BAD_REQUEST, "%s must be %s", name, what);
}

bool proto_message(const json_t *message, const char *name, json_t **value, struct error *err)
{
    json_t *field = proto_field(message, name);
    if (field && !json_is_object(field))
        return must_be(name, "an object", err);
    if (field)
        *value = field;
    return true;
}

bool proto_string(const json_t *message, const char *name, const char **value, struct error *err)
{
    const json_t *field = proto_field(message, name);
    if (field && !json_is_string(field))
        return must_be(name, "a string", err);
    if (field)
        *value = json_string_value(field);
    return true;
}

bool proto_boolean(const json_t *message, const char *name, bool *value, struct error *err)
{
    const json_t *field = proto_field(message, name);
    if (field && !json_is_boolean(field))
        return must_be(name, "true or false", err);
    if (field)
        *value = json_is_true(field);
    return true;
}

bool proto_unsigned(const json_t *message, const char *name, uint64_t maximum, uint64_t *value,
                    struct error *err)
{
    const json_t *field = proto_field(message, name);
    if (!field)
        return true;
    AUTO_FREE char *digits = json_is_string(field)    ? xstrdup(json_string_value(field))
                             : json_is_integer(field) ? xasprintf("%lld", json_integer_value(field))
                             : json_is_real(field)    ? xasprintf("%.17g", json_real_value(field))
                                                      : xstrdup("");
    return text_to_unsigned(digits, maximum, value) ||
           error_set(err, ERROR_BAD_REQUEST, "%s must be a whole number from 0 to %" PRIu64, name,
                     maximum);
}

bool proto_bytes(const json_t *message, const char *name, struct buffer *value, struct error *err)
{
    const char *text = "";
    if (!proto_string(message, name, &text, err))
        return false;
    size_t digits = strspn(text, BASE64_DIGITS), padding = (4 - digits % 4) % 4;
    if (padding == 3 || (text[digits] && !text_equal(text + digits, &"=="[2 - padding])))
        return must_be(name, "base64", err);
    AUTO_FREE char *standard = xasprintf("%.*s%s", (int)digits, text, &"=="[2 - padding]);
    for (char *digit = standard; (digit = strpbrk(digit, "-_")); digit++)
        *digit = *digit == '-' ? '+' : '/';
    return digits == 0 || crypto_base64_decode(value, standard, digits + padding) ||
           must_be(name, "base64", err);
}

bool proto_strings(const json_t *message, const char *name, json_t **value, struct error *err)
{
    json_t *field = proto_field(message, name);
    bool sound = !field || json_is_array(field);
    for (size_t i = 0; i < json_array_size(field); i++)
        sound &= json_is_string(json_array_get(field, i));
    if (!sound)
        return must_be(name, "a list of strings", err);
    if (field)
        *value = field;
    return true;
}

bool proto_string_map(const json_t *message, const char *name, json_t **value, struct error *err)
{
    json_t *field = proto_field(message, name), *each;
    const char *key;
    bool sound = !field || json_is_object(field);
    json_object_foreach(field, key, each)
        sound &= json_is_string(each);
    if (!sound)
        return must_be(name, "an object of strings", err);
    if (field)
        *value = field;
    return true;
}

bool proto_enum(const json_t *message, const char *name, const struct proto_constant *constants,
                int *value, struct error *err)
{
    const json_t *field = proto_field(message, name);
    if (!field)
        return true;
    AUTO_BUFFER struct buffer names = {0};
    for (const struct proto_constant *each = constants; each->name; each++) {
        if (text_equal(json_string_value(field), each->name) ||
            (json_is_integer(field) && json_integer_value(field) == each->number)) {
            *value = each->number;
            return true;
        }
        buffer_printf(&names, "%s%s", names.length ? ", " : "one of ", each->name);
    }
    return must_be(name, buffer_text(&names), err);
}

json_t *proto_from_bytes(const void *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    crypto_base64_encode(&text, data, size);
    return json_stringn_nocheck(buffer_text(&text), text.length);
}

json_t *proto_from_int64(int64_t value)
{
    return json_sprintf("%" PRId64, value);
}
