#include "server/worker/egress/scrubber.h"

#include "common/json.h"
#include "common/percent.h"
#include "common/text.h"

#include <ctype.h>

/* Needles are JSON keys, which cannot hold the zero bytes of UTF-16. A UTF-16 needle is stored as
 * Latin-1 after this prefix. */
#define WIDE_MARK "\xff"

/* Gives the bytes to search for. UTF-16 omits the outer zero, so it matches in either byte
 * order. */
static void expand_needle(struct buffer *out, const char *needle)
{
    const char *wide = text_after(needle, WIDE_MARK);
    buffer_clear(out);
    if (!wide)
        buffer_append_text(out, needle);
    for (; wide && *wide; wide++)
        buffer_append(out, (char[]){*wide, '\0'}, wide[1] ? 2 : 1);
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

static void add_needle(json_t *needles, const char *needle)
{
    json_object_set_new_nocheck(needles, needle, json_null());
}

/* Adds `text` with each of `special` replaced by the matching one of `replacements`. */
static void add_replaced(json_t *needles, const char *text, const char *special,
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
    add_needle(needles, buffer_text(&out));
}

/* Python and PHP escape all that is not ASCII, in lower case; Jansson does it in upper case. */
static void add_ascii_json(json_t *needles, const char *value)
{
    AUTO_BUFFER struct buffer json = {0};
    quote_json(&json, value, JSON_ENSURE_ASCII);
    for (size_t i = 0; i < json.length; i++)
        if (json.data[i] == '\\' && json.data[++i] == 'u')
            for (size_t digit = i + 1; digit <= i + 4; digit++)
                json.data[digit] = (uint8_t)tolower(json.data[digit]);
    add_needle(needles, buffer_text(&json));
    add_replaced(needles, buffer_text(&json), "/", (const char *[]){"\\/"});
}

/* In UTF-8, no character of Latin-1 starts with a higher byte. */
static bool fits_latin1(const char *text)
{
    while (*text && (uint8_t)*text <= 0xc3)
        text++;
    return !*text;
}

/* Adds the value as CSV spells it: with quotes doubled or not, in UTF-8, Latin-1 or UTF-16. */
static void add_cell_spellings(json_t *needles, const char *value)
{
    static const char *const QUOTES[] = {"\"", "\"\""};
    AUTO_BUFFER struct buffer wide = {0};
    buffer_append_text(&wide, WIDE_MARK);
    text_to_latin1(value, strlen(value), &wide);
    for (size_t i = 0; i < ARRAY_SIZE(QUOTES); i++) {
        add_replaced(needles, value, "\"", &QUOTES[i]);
        add_replaced(needles, buffer_text(&wide), "\"", &QUOTES[i]);
        add_replaced(needles, buffer_text(&wide) + strlen(WIDE_MARK), "\"", &QUOTES[i]);
    }
}

static void add_spellings(json_t *needles, const char *value)
{
    static const char *const APOSTROPHES[] = {"'", "&#39;", "&#039;", "&#x27;"};
    add_needle(needles, value);
    if (fits_latin1(value))
        add_cell_spellings(needles, value);
    else
        add_replaced(needles, value, "\"", (const char *[]){"\"\""});

    AUTO_BUFFER struct buffer url = {0}, form = {0}, json = {0};
    percent_encode(&url, value, PERCENT_UNRESERVED);
    add_needle(needles, buffer_text(&url));
    percent_encode(&form, value, PERCENT_UNRESERVED " ");
    add_replaced(needles, buffer_text(&form), " ", (const char *[]){"+"});
    escape_for_json(&json, value);
    add_needle(needles, buffer_text(&json));
    add_ascii_json(needles, value);
    for (size_t i = 0; i < ARRAY_SIZE(APOSTROPHES); i++)
        add_replaced(needles, value, "&<>\"'",
                     (const char *[]){"&amp;", "&lt;", "&gt;", "&quot;", APOSTROPHES[i]});
}

void scrubber_add(struct scrubber *scrubber, const char *name, const char *value)
{
    if (strlen(value) < SCRUBBER_VALUE_MIN)
        return;
    if (!scrubber->needles) {
        scrubber->needles = json_object();
        scrubber->found = json_array();
    }
    json_auto_t *spellings = json_object();
    add_spellings(spellings, value);
    const char *needle;
    json_t *unused;
    json_object_foreach(spellings, needle, unused)
        json_object_set_new_nocheck(scrubber->needles, needle, json_string(name));
}

void scrubber_forget(struct scrubber *scrubber, const char *name)
{
    const char *needle;
    json_t *owner;
    void *rest;
    json_object_foreach_safe(scrubber->needles, rest, needle, owner)
        if (text_equal(json_string_value(owner), name))
            json_object_del(scrubber->needles, needle);
}

void scrubber_free(struct scrubber *scrubber)
{
    json_decref(scrubber->needles);
    json_decref(scrubber->found);
    buffer_free(&scrubber->held);
    buffer_free(&scrubber->held_shown);
    *scrubber = (struct scrubber){0};
}

bool scrubber_is_empty(const struct scrubber *scrubber)
{
    return json_object_size(scrubber->needles) == 0;
}

size_t scrubber_longest(const struct scrubber *scrubber, bool *spans_lines)
{
    size_t longest = 0;
    const char *needle;
    json_t *name;
    *spans_lines = false;
    json_object_foreach(scrubber->needles, needle, name) {
        longest = MAX(longest, strlen(needle) * (text_after(needle, WIDE_MARK) ? 2 : 1));
        *spans_lines |= strchr(needle, '\n') != NULL;
    }
    return longest;
}

/* Searches one copy and masks the other, because values may overlap. */
static bool mask_copy(struct scrubber *scrubber, const struct buffer *original, uint8_t *shown)
{
    bool masked = false;
    const char *needle;
    json_t *name;
    AUTO_BUFFER struct buffer bytes = {0};
    json_object_foreach(scrubber->needles, needle, name) {
        expand_needle(&bytes, needle);
        size_t length = bytes.length;
        for (size_t at = 0; at + length <= original->length; at++) {
            const uint8_t *found =
                memmem(original->data + at, original->length - at, bytes.data, length);
            if (!found)
                break;
            at = (size_t)(found - original->data);
            memset(shown + at, MASK_CHARACTER, length);
            masked = true;
            if (!json_array_has_string(scrubber->found, json_string_value(name)))
                json_array_append(scrubber->found, name);
        }
    }
    return masked;
}

bool scrubber_mask(struct scrubber *scrubber, void *data, size_t size)
{
    if (scrubber_is_empty(scrubber))
        return false;
    AUTO_BUFFER struct buffer original = {0};
    buffer_append(&original, data, size);
    bool masked = mask_copy(scrubber, &original, data);
    if (masked && scrubber->masks)
        masks_note(scrubber->masks, original.data, data, size);
    return masked;
}

static bool mask_member(struct scrubber *scrubber, json_t *value)
{
    if (!json_is_string(value))
        return scrubber_mask_json(scrubber, value);
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, json_string_value(value), json_string_length(value));
    if (!scrubber_mask(scrubber, text.data, text.length))
        return false;
    json_string_setn(value, buffer_text(&text), text.length);
    return true;
}

bool scrubber_mask_json(struct scrubber *scrubber, json_t *value)
{
    if (scrubber_is_empty(scrubber))
        return false;
    bool masked = false;
    size_t index;
    const char *key;
    json_t *member;
    json_array_foreach(value, index, member)
        masked |= mask_member(scrubber, member);
    json_object_foreach(value, key, member)
        masked |= mask_member(scrubber, member);
    return masked;
}

/* Returns how many bytes at the end of the stream to hold back because they could be the start of a
 * value. Asterisks just before them are held too, so that a run is measured whole. */
static size_t undecided(const struct scrubber *scrubber)
{
    const struct buffer *text = &scrubber->held;
    size_t longest = 0;
    const char *needle;
    json_t *name;
    AUTO_BUFFER struct buffer bytes = {0};
    json_object_foreach(scrubber->needles, needle, name) {
        expand_needle(&bytes, needle);
        for (size_t n = MIN(bytes.length - 1, text->length); n > longest; n--)
            if (memcmp(text->data + text->length - n, bytes.data, n) == 0) {
                longest = n;
                break;
            }
    }
    size_t most = MIN(text->length, longest + MASK_LENGTH_MAX);
    while (longest < most &&
           scrubber->held_shown.data[text->length - longest - 1] == MASK_CHARACTER)
        longest++;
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

    size_t ready = original->length - (last ? 0 : undecided(scrubber));
    if (scrubber->masks && json_array_size(scrubber->found) > 0)
        masks_note(scrubber->masks, original->data, shown->data, ready);
    buffer_clear(piece);
    buffer_append(piece, shown->data, ready);
    buffer_consume(original, ready);
    buffer_consume(shown, ready);
}

void scrubber_pass_frames(struct scrubber *scrubber, struct buffer *input, struct buffer *out)
{
    AUTO_BUFFER struct buffer piece = {0};
    while (input->length > 0 && websocket_pass_header(&scrubber->frames, input, out)) {
        websocket_peek_payload(&scrubber->frames, input, &piece);
        buffer_consume(input, piece.length);
        scrubber_pass(scrubber, &piece, scrubber->frames.remaining == 0);
        buffer_append(out, piece.data, piece.length);
    }
}
