#include "server/egress/scrubber.h"

#include "common/json.h"
#include "common/percent.h"
#include "common/reader.h"
#include "common/text.h"

#include <ctype.h>

#define MASK '*'

void escape_for_form(struct buffer *out, const char *value)
{
    percent_encode(out, value, PERCENT_UNRESERVED);
}

static void quote_json(struct buffer *out, const char *value, size_t flags)
{
    json_auto_t *string = json_lossy_text(value);
    AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY | flags);
    buffer_append(out, quoted + 1, strlen(quoted) - 2);
}

void escape_for_json(struct buffer *out, const char *value)
{
    quote_json(out, value, 0);
}

static void add_needle(struct scrubber *scrubber, const char *needle)
{
    if (!scrubber->needles)
        scrubber->needles = json_array();
    if (!json_array_has_string(scrubber->needles, needle))
        json_array_append_new(scrubber->needles, json_string_nocheck(needle));
}

/* Adds `text` with each of `special` replaced by the matching one of `replacements`. */
static void add_replaced(struct scrubber *scrubber, const char *text, const char *special,
                         const char *const replacements[])
{
    AUTO_BUFFER struct buffer out = {0};
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            buffer_append_text(&out, replacements[found - special]);
        else
            buffer_put_u8(&out, (uint8_t)*text);
    }
    add_needle(scrubber, buffer_text(&out));
}

/* Python and PHP escape all that is not ASCII, in lower case; Jansson does it in upper case. */
static void add_ascii_json(struct scrubber *scrubber, const char *value)
{
    AUTO_BUFFER struct buffer json = {0};
    quote_json(&json, value, JSON_ENSURE_ASCII);
    for (size_t i = 0; i < json.length; i++)
        if (json.data[i] == '\\' && json.data[++i] == 'u')
            for (size_t digit = i + 1; digit <= i + 4; digit++)
                json.data[digit] = (uint8_t)tolower(json.data[digit]);
    add_needle(scrubber, buffer_text(&json));
    add_replaced(scrubber, buffer_text(&json), "/", (const char *[]){"\\/"});
}

void scrubber_add(struct scrubber *scrubber, const char *value)
{
    static const char *const APOSTROPHES[] = {"'", "&#39;", "&#039;", "&#x27;"};
    if (strlen(value) < SCRUBBER_VALUE_MIN)
        return;
    add_needle(scrubber, value);

    AUTO_BUFFER struct buffer url = {0}, form = {0}, json = {0};
    escape_for_form(&url, value);
    add_needle(scrubber, buffer_text(&url));
    percent_encode(&form, value, PERCENT_UNRESERVED " ");
    add_replaced(scrubber, buffer_text(&form), " ", (const char *[]){"+"});
    escape_for_json(&json, value);
    add_needle(scrubber, buffer_text(&json));
    add_ascii_json(scrubber, value);
    for (size_t i = 0; i < ARRAY_SIZE(APOSTROPHES); i++)
        add_replaced(scrubber, value, "&<>\"'",
                     (const char *[]){"&amp;", "&lt;", "&gt;", "&quot;", APOSTROPHES[i]});
}

void scrubber_free(struct scrubber *scrubber)
{
    json_decref(scrubber->needles);
    buffer_free(&scrubber->held);
    buffer_free(&scrubber->held_shown);
    *scrubber = (struct scrubber){0};
}

bool scrubber_is_empty(const struct scrubber *scrubber)
{
    return !scrubber->needles;
}

/* Searches one copy and masks the other, because values may overlap. */
static void mask_copy(const struct scrubber *scrubber, const struct buffer *original,
                      uint8_t *shown)
{
    size_t index;
    json_t *needle;
    json_array_foreach(scrubber->needles, index, needle) {
        size_t length = json_string_length(needle);
        for (size_t at = 0; at + length <= original->length; at++) {
            const uint8_t *found = memmem(original->data + at, original->length - at,
                                          json_string_value(needle), length);
            if (!found)
                break;
            at = (size_t)(found - original->data);
            memset(shown + at, MASK, length);
        }
    }
}

void scrubber_mask(const struct scrubber *scrubber, void *data, size_t size)
{
    if (scrubber_is_empty(scrubber))
        return;
    AUTO_BUFFER struct buffer original = {0};
    buffer_append(&original, data, size);
    mask_copy(scrubber, &original, data);
}

static void mask_member(const struct scrubber *scrubber, json_t *value)
{
    if (!json_is_string(value))
        return scrubber_mask_json(scrubber, value);
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, json_string_value(value), json_string_length(value));
    scrubber_mask(scrubber, text.data, text.length);
    json_string_setn(value, buffer_text(&text), text.length);
}

void scrubber_mask_json(const struct scrubber *scrubber, json_t *value)
{
    if (scrubber_is_empty(scrubber))
        return;
    size_t index;
    const char *key;
    json_t *member;
    json_array_foreach(value, index, member)
        mask_member(scrubber, member);
    json_object_foreach(value, key, member)
        mask_member(scrubber, member);
}

/* The longest end of `text` that some value starts with and goes on from. */
static size_t undecided(const struct scrubber *scrubber, const struct buffer *text)
{
    size_t longest = 0, index;
    json_t *needle;
    json_array_foreach(scrubber->needles, index, needle)
        for (size_t n = MIN(json_string_length(needle) - 1, text->length); n > longest; n--)
            if (memcmp(text->data + text->length - n, json_string_value(needle), n) == 0) {
                longest = n;
                break;
            }
    return longest;
}

void scrubber_pass(struct scrubber *scrubber, struct buffer *piece, bool last)
{
    if (scrubber_is_empty(scrubber))
        return;
    struct buffer *original = &scrubber->held, *shown = &scrubber->held_shown;
    buffer_append(original, piece->data, piece->length);
    buffer_append(shown, piece->data, piece->length);
    mask_copy(scrubber, original, shown->data);

    size_t settled = original->length - (last ? 0 : undecided(scrubber, original));
    buffer_clear(piece);
    buffer_append(piece, shown->data, settled);
    buffer_consume(original, settled);
    buffer_consume(shown, settled);
}

/* RFC 6455, section 5.2. A server's frames have no masking key. */
static bool pass_frame_header(struct scrubber *scrubber, struct buffer *input, struct buffer *out)
{
    struct reader header = reader_of(input->data, input->length);
    uint64_t length = reader_u16(&header) & 0x7f;
    if (length >= 126)
        length = length == 126 ? reader_u16(&header) : reader_u64(&header);
    if (header.failed)
        return false;
    scrubber->frame_remaining = length;
    buffer_append(out, input->data, input->length - header.remaining);
    buffer_consume(input, input->length - header.remaining);
    return true;
}

void scrubber_pass_frames(struct scrubber *scrubber, struct buffer *input, struct buffer *out)
{
    AUTO_BUFFER struct buffer piece = {0};
    while (input->length > 0 &&
           (scrubber->frame_remaining > 0 || pass_frame_header(scrubber, input, out))) {
        size_t size = MIN(input->length, scrubber->frame_remaining);
        buffer_clear(&piece);
        buffer_append(&piece, input->data, size);
        buffer_consume(input, size);
        scrubber->frame_remaining -= size;
        scrubber_pass(scrubber, &piece, scrubber->frame_remaining == 0);
        buffer_append(out, piece.data, piece.length);
    }
}
