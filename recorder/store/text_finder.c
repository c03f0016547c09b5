#include "recorder/store/text_finder.h"

#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

/* Past this many, the stream that has been silent longest makes room. */
#define STREAMS_MAX 128
/* From this depth of an event's data, names and numbers are the caller's and not Deskbox's own. */
#define CALLERS_DEPTH 2
#define KEYBOARD "keyboard"

enum {
    MARK_ALL = 1 << 0,
    MARK_PART = 1 << 1,
    /* It counts as a part if it comes between two pieces: it has the start of the text, as a field
     * does that is half filled in, or it is a key. */
    MARK_SUSPECT = 1 << 2,
};

struct named_stream {
    char name[160];
    uint32_t last_seq;
    struct text_stream stream;
};

struct text_finder {
    const struct text_pattern *pattern;
    struct buffer marks;   /* a byte for each seq */
    struct buffer batches; /* a uint32_t for each seq: that of the batch around it, or 0 */
    struct named_stream streams[STREAMS_MAX];
    uint32_t seq;
    uint32_t last_press; /* the seq of the last event that typed something */
};

struct text_finder *text_finder_new(const struct text_pattern *pattern)
{
    struct text_finder *finder = NEW(struct text_finder);
    finder->pattern = pattern;
    return finder;
}

void text_finder_free(struct text_finder *finder)
{
    for (size_t i = 0; i < STREAMS_MAX; i++)
        text_stream_free(&finder->streams[i].stream);
    buffer_free(&finder->marks);
    buffer_free(&finder->batches);
    free(finder);
}

/* Jansson's parser bounds the depth. */
static enum text_match match_value(const struct text_pattern *pattern, const json_t *value,
                                   int depth)
{
    if (json_is_string(value))
        return text_pattern_match(pattern, json_string_value(value));
    if (json_is_integer(value) && depth > CALLERS_DEPTH) {
        char digits[24];
        snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)json_integer_value(value));
        return text_pattern_match(pattern, digits);
    }
    enum text_match best = TEXT_MATCH_NONE, match;
    for (size_t i = 0; i < json_array_size(value); i++)
        if ((match = match_value(pattern, json_array_get(value, i), depth + 1)) > best)
            best = match;
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)value, name, member) {
        if ((match = match_value(pattern, member, depth + 1)) > best)
            best = match;
        if (depth >= CALLERS_DEPTH && (match = text_pattern_match(pattern, name)) > best)
            best = match;
    }
    return best;
}

bool text_finder_is_in(const struct text_pattern *pattern, const json_t *value)
{
    return match_value(pattern, value, CALLERS_DEPTH) == TEXT_MATCH_WHOLE;
}

static void on_match(void *owner, const uint32_t *pieces, size_t count)
{
    const struct text_finder *finder = owner;
    uint8_t *marks = finder->marks.data;
    const uint32_t *batches = (const uint32_t *)finder->batches.data;
    uint32_t first = pieces[0], last = pieces[count - 1];
    for (size_t i = 0; i < count; i++) {
        marks[pieces[i]] |= first == last ? MARK_ALL : MARK_PART;
        /* A batch repeats the parameters of its calls. */
        for (uint32_t seq = batches[pieces[i]]; seq; seq = batches[seq])
            marks[seq] |= MARK_PART;
    }
    for (uint32_t seq = first; seq < last; seq++)
        if (marks[seq] & MARK_SUSPECT)
            marks[seq] |= MARK_PART;
}

static void add_piece(struct text_finder *finder, const char *name, const char *text)
{
    struct named_stream *found = finder->streams;
    for (size_t i = 0; i < STREAMS_MAX && !text_equal(found->name, name); i++)
        if (text_equal(finder->streams[i].name, name) ||
            finder->streams[i].last_seq < found->last_seq)
            found = &finder->streams[i];
    if (!text_equal(found->name, name)) {
        text_stream_free(&found->stream);
        text_copy(found->name, sizeof(found->name), name);
    }
    found->last_seq = finder->seq;
    text_stream_add(&found->stream, finder->pattern, text, finder->seq, on_match, finder);
}

/* What a key types, as far as that counts for a pattern. */
static const char *typed_by(const char *key)
{
    const char *plus = strrchr(key, '+');
    if (plus && strncasecmp(key, "shift+", strlen("shift+")) == 0)
        key = plus + 1;
    if (strcasecmp(key, "backspace") == 0)
        return "\b";
    uint32_t character;
    return *key && text_decode_utf8(key, strlen(key), &character) == strlen(key) ? key : "";
}

/* Adds what was typed or printed under the member `name` to the stream of that source and name. */
static void add_pieces(struct text_finder *finder, const char *source, const char *name,
                       const json_t *value)
{
    bool is_key = text_equal(name, "key") || text_equal(name, "keys");
    bool is_output = text_equal(name, "stdout") || text_equal(name, "stderr");
    if (json_is_string(value) && (is_key || is_output || text_equal(name, "text"))) {
        char stream[sizeof(finder->streams->name)];
        snprintf(stream, sizeof(stream), "%.140s %s", source, is_output ? name : "");
        add_piece(finder, stream,
                  is_key ? typed_by(json_string_value(value)) : json_string_value(value));
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        add_pieces(finder, source, name, json_array_get(value, i));
    json_t *member;
    json_object_foreach((json_t *)value, name, member)
        add_pieces(finder, source, name, member);
}

static bool is_marked(const struct text_finder *finder, int64_t seq)
{
    return text_finder_holding(finder, seq) != HOLDS_NOTHING;
}

/* All the ways to type reach one keyboard. Says whether the event is one of them. */
static bool add_typing(struct text_finder *finder, const char *method, const json_t *params)
{
    uint8_t *mark = &finder->marks.data[finder->seq];
    bool is_cdp_key = text_equal(method, "Input.dispatchKeyEvent");
    bool is_release = text_equal(method, "key_up") ||
                      (is_cdp_key && text_equal(json_get_string(params, "type", NULL), "keyUp"));
    bool is_key =
        is_cdp_key || is_release || text_equal(method, "key") || text_equal(method, "key_down");
    if (!is_key && !text_equal(method, "type") && !text_equal(method, "Input.insertText") &&
        !text_equal(method, "clipboard_set"))
        return false;
    if (is_key)
        *mark |= MARK_SUSPECT;
    if (is_release) {
        *mark |= is_marked(finder, finder->last_press) ? MARK_PART : 0;
        return true;
    }
    finder->last_press = finder->seq;
    if (!is_cdp_key)
        add_pieces(finder, KEYBOARD, "", params);
    else if (text_equal(json_get_string(params, "key", NULL), "Backspace"))
        add_pieces(finder, KEYBOARD, "key", json_object_get(params, "key"));
    else
        add_pieces(finder, KEYBOARD, "text", json_object_get(params, "text"));
    return true;
}

void text_finder_add(struct text_finder *finder, const json_t *event)
{
    const json_t *data = json_object_get(event, "data");
    const char *type = json_get_string(event, "type", "");
    const char *method = json_get_string(data, "method", "");
    finder->seq = (uint32_t)json_get_integer(event, "seq", 0);
    while (finder->marks.length <= finder->seq) {
        buffer_put_u8(&finder->marks, 0);
        buffer_put_u32(&finder->batches, 0);
    }
    int64_t within = json_get_integer(data, "within", 0);
    if (within > 0 && within < finder->seq)
        ((uint32_t *)finder->batches.data)[finder->seq] = (uint32_t)within;

    enum text_match match = match_value(finder->pattern, data, 0);
    if (text_finder_is_in(finder->pattern, json_object_get(data, "labels")))
        match = TEXT_MATCH_WHOLE;
    if (match != TEXT_MATCH_NONE)
        finder->marks.data[finder->seq] = match == TEXT_MATCH_WHOLE ? MARK_ALL : MARK_SUSPECT;
    bool is_command = text_equal(type, "call") || text_equal(type, "cdp.command");
    if (text_after(type, "page.") ||
        (is_command && add_typing(finder, method, json_object_get(data, "params"))))
        return;
    /* Each terminal is a source of its own, and so is each method. */
    AUTO_FREE char *source =
        text_after(type, "pty.")
            ? xasprintf("%s %" PRId64, type, json_get_integer(data, "call", 0))
            : xasprintf("%s %s %s", type, method,
                        json_get_string(json_object_get(data, "result"), "process", ""));
    add_pieces(finder, source, "", data);
}

enum holding text_finder_holding(const struct text_finder *finder, int64_t seq)
{
    uint8_t mark = (size_t)seq < finder->marks.length ? finder->marks.data[seq] : 0;
    return mark & MARK_ALL ? HOLDS_ALL : mark & MARK_PART ? HOLDS_PART : HOLDS_NOTHING;
}
