#include "server/worker/cdp/message.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

#include <ctype.h>

/* Chromium's own limit. */
#define DEPTH_MAX 300
/* Parsing takes ten times this in memory, and holds up the loop. */
#define PARSED_BODY_MAX (32 * MIB)
#define ESCAPE_LENGTH 6

struct scan {
    const char *at, *end;
};

static int peek(const struct scan *scan)
{
    return scan->at < scan->end ? (unsigned char)*scan->at : -1;
}

static bool take(struct scan *scan, char character)
{
    bool found = peek(scan) == character;
    scan->at += found;
    return found;
}

static void skip_space(struct scan *scan)
{
    while (take(scan, ' ') || take(scan, '\n') || take(scan, '\r') || take(scan, '\t'))
        continue;
}

static bool take_token(struct scan *scan, char character)
{
    skip_space(scan);
    return take(scan, character);
}

static bool take_word(struct scan *scan, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(scan->end - scan->at) >= length && !memcmp(scan->at, word, length);
    scan->at += found ? length : 0;
    return found;
}

static bool take_digits(struct scan *scan)
{
    const char *start = scan->at;
    while (isdigit(peek(scan)))
        scan->at++;
    return scan->at > start;
}

static bool take_number(struct scan *scan)
{
    take(scan, '-');
    if ((!take(scan, '0') && !take_digits(scan)) || (take(scan, '.') && !take_digits(scan)))
        return false;
    if (!take(scan, 'e') && !take(scan, 'E'))
        return true;
    if (!take(scan, '+'))
        take(scan, '-');
    return take_digits(scan);
}

/* The code unit of the \uXXXX at `text`, or -1. */
static int escaped_unit(const char *text, const char *end)
{
    uint8_t bytes[2];
    if (end - text < ESCAPE_LENGTH || text[0] != '\\' || text[1] != 'u' ||
        !text_to_bytes((char[]){text[2], text[3], text[4], text[5], 0}, bytes, sizeof(bytes)))
        return -1;
    return bytes[0] << 8 | bytes[1];
}

/* The length of the escape or character at `at`, or 0 if a string cannot hold it. */
static size_t special_length(const char *at, const char *end)
{
    uint32_t character;
    if ((unsigned char)*at >= 0x80)
        return text_decode_utf8(at, (size_t)(end - at), &character);
    if (*at != '\\' || end - at < 2)
        return 0;
    if (at[1] && strchr("\"\\/bfnrt", at[1]))
        return 2;
    return escaped_unit(at, end) >= 0 ? ESCAPE_LENGTH : 0;
}

static bool take_string(struct scan *scan)
{
    if (!take(scan, '"'))
        return false;
    const char *at = scan->at, *end = scan->end;
    for (size_t length = 1; length > 0; at += length) {
        while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
            at++;
        length = at < end ? special_length(at, end) : 0;
    }
    scan->at = at;
    return take(scan, '"');
}

static bool take_key(struct scan *scan, struct cdp_span *key)
{
    skip_space(scan);
    key->text = scan->at;
    bool found = take_string(scan);
    key->length = (size_t)(scan->at - key->text);
    return found && take_token(scan, ':');
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX
static bool take_value(struct scan *scan, int depth)
{
    skip_space(scan);
    if (peek(scan) == '"')
        return take_string(scan);
    bool object = take(scan, '{');
    if (!object && !take(scan, '['))
        return take_word(scan, "true") || take_word(scan, "false") || take_word(scan, "null") ||
               take_number(scan);

    char close = object ? '}' : ']';
    if (depth > DEPTH_MAX)
        return false;
    if (take_token(scan, close))
        return true;
    do {
        struct cdp_span key;
        if ((object && !take_key(scan, &key)) || !take_value(scan, depth + 1))
            return false;
    } while (take_token(scan, ','));
    return take(scan, close);
}

static bool span_is(struct cdp_span span, const char *text)
{
    return span.length == strlen(text) && !memcmp(span.text, text, span.length);
}

static bool key_is(struct cdp_span key, const char *name)
{
    return span_is((struct cdp_span){key.text + 1, key.length - 2}, name);
}

/* Accepts only characters that need no JSON escaping, so a name can be written out as it is. */
static bool copy_name(char *name, size_t capacity, const char *text, size_t length)
{
    if (length >= capacity)
        return false;
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)text[i]) && text[i] != '.' && text[i] != '-' && text[i] != '_')
            return false;
    memcpy(name, text, length);
    name[length] = '\0';
    return true;
}

static bool read_name(char *name, size_t capacity, struct cdp_span value)
{
    return value.text[0] == '"' && copy_name(name, capacity, value.text + 1, value.length - 2);
}

static bool read_id(struct cdp_message *message, struct cdp_span value)
{
    bool negative = value.text[0] == '-';
    char digits[16];
    uint64_t magnitude;
    if (!copy_name(digits, sizeof(digits), value.text + negative, value.length - negative) ||
        !text_to_unsigned(digits, INT32_MAX, &magnitude))
        return false;
    message->id = negative ? -(int32_t)magnitude : (int32_t)magnitude;
    message->has_id = true;
    return true;
}

static bool read_member(struct cdp_message *message, struct cdp_span key, struct cdp_span value,
                        struct error *err)
{
    static const char *const BODIES[] = {"params", "result", "error"};

    if (span_is(value, "null"))
        return true;
    if (key_is(key, "id") && !read_id(message, value))
        return error_set(err, ERROR_BAD_REQUEST, "\"id\" must be a 32-bit integer");
    if (key_is(key, "method") && !read_name(message->method, sizeof(message->method), value))
        return error_set(err, ERROR_BAD_REQUEST, "\"method\" must be like \"Domain.command\"");
    if (key_is(key, "sessionId") && !read_name(message->session, sizeof(message->session), value))
        return error_set(err, ERROR_BAD_REQUEST, "\"sessionId\" must be the id of a session");
    for (size_t i = 0; i < ARRAY_SIZE(BODIES); i++) {
        if (!key_is(key, BODIES[i]))
            continue;
        if (value.text[0] != '{')
            return error_set(err, ERROR_BAD_REQUEST, "\"%s\" must be an object", BODIES[i]);
        message->body_name = BODIES[i];
        message->body = value;
    }
    return true;
}

bool cdp_message_parse(struct cdp_message *message, const void *text, size_t length,
                       struct error *err)
{
    const char *start = length ? text : "";
    struct scan scan = {start, start + length};
    *message = (struct cdp_message){.body.text = ""};

    take_word(&scan, "\xef\xbb\xbf");
    if (!take_token(&scan, '{'))
        return error_set(err, ERROR_BAD_REQUEST, "a CDP message must be a JSON object");
    skip_space(&scan);
    for (bool more = peek(&scan) != '}'; more; more = take_token(&scan, ',')) {
        struct cdp_span key, value;
        if (!take_key(&scan, &key))
            goto malformed;
        skip_space(&scan);
        value.text = scan.at;
        if (!take_value(&scan, 1))
            goto malformed;
        value.length = (size_t)(scan.at - value.text);
        if (!read_member(message, key, value, err))
            return false;
    }
    if (take(&scan, '}') && (skip_space(&scan), scan.at == scan.end))
        return true;
malformed:
    return error_set(err, ERROR_BAD_REQUEST, "malformed JSON at byte %td", scan.at - start);
}

void cdp_message_frame(const struct cdp_message *message, struct buffer *head, struct buffer *tail)
{
    buffer_append_text(head, "{");
    if (message->has_id)
        buffer_printf(head, "\"id\":%d,", message->id);
    if (message->method[0])
        buffer_printf(head, "\"method\":\"%s\",", message->method);
    if (message->body_name)
        buffer_printf(head, "\"%s\":", message->body_name);
    else
        buffer_printf(head, "\"%s\":{}", message->method[0] ? "params" : "result");
    if (message->session[0])
        buffer_printf(tail, ",\"sessionId\":\"%s\"", message->session);
    buffer_append_text(tail, "}");
}

static void replace_bad_escapes(char *text, const char *end)
{
    static const char REPLACEMENT[ESCAPE_LENGTH] = {'\\', 'u', 'f', 'f', 'f', 'd'};

    while (text < end && (text = memchr(text, '\\', (size_t)(end - text)))) {
        int unit = escaped_unit(text, end);
        if ((unit & 0xfc00) == 0xd800 &&
            (escaped_unit(text + ESCAPE_LENGTH, end) & 0xfc00) == 0xdc00)
            text += ESCAPE_LENGTH;
        else if (unit == 0 || (unit & 0xf800) == 0xd800)
            memcpy(text, REPLACEMENT, sizeof(REPLACEMENT));
        text += 2;
    }
}

json_t *cdp_message_body(const struct cdp_message *message, struct error *err)
{
    size_t length = message->body.length;
    if (!message->body_name)
        return json_object();
    if (length > PARSED_BODY_MAX) {
        error_set(err, ERROR_TOO_LARGE, "\"%s\" is over %d MiB, too long to examine",
                  message->body_name, (int)(PARSED_BODY_MAX / MIB));
        return NULL;
    }
    AUTO_FREE char *text = xstrndup(message->body.text, length);
    replace_bad_escapes(text, text + length);
    return json_parse(text, length, err);
}

bool cdp_id_copy(char id[CDP_ID_SIZE], const char *text)
{
    return text && text[0] && copy_name(id, CDP_ID_SIZE, text, strlen(text));
}

json_t *cdp_clipped(const json_t *object, const char *key, size_t limit)
{
    const char *text = json_get_string(object, key, "");
    return json_lossy(text, text_fitting(text, limit));
}
