#include "server/worker/cdp/excerpt.h"

#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/outline.h"

#include <ctype.h>

#define NOTE_MAX 160
#define INDENT_MAX 40
/* A longer address is mostly for tracking, and its link can be clicked all the same. */
#define URL_SHOWN_MAX 200
#define LITERAL_START '\1'
#define LITERAL_END '\2'

static bool begins_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += begins_character(*text);
    return count;
}

/* What follows the first `count` characters. */
static const char *skip_characters(const char *text, size_t count)
{
    while (*text && (!begins_character(*text) || count-- > 0))
        text++;
    return text;
}

/* `next` is 0 if this is the last part. */
static json_t *finish(struct buffer *text, struct excerpt excerpt, size_t next, const char *advice)
{
    const char *gap = text->length ? "\n" : "";
    if (next)
        buffer_printf(text, "%s[There is more. Read on with offset %zu%s.]", gap, next, advice);
    else if (excerpt.incomplete)
        buffer_printf(text, "%s[There is more than could be read at once.]", gap);
    else if (excerpt.offset && !text->length)
        buffer_printf(text, "[Offset %zu is past the end.]", excerpt.offset);
    return json_pack("{so sb so*}", "text", json_lossy(buffer_text(text), text->length),
                     "truncated", next || excerpt.incomplete, "next",
                     next ? json_integer((json_int_t)next) : NULL);
}

/* Items */

/* In quotes, so that nothing that a page says can pass for a reference or for a line of its own. */
static void put_quoted(struct buffer *line, const char *before, const json_t *text)
{
    if (json_string_length(text) == 0)
        return;
    buffer_append_text(line, before);
    json_write(line, text);
}

static bool is_word(const char *text)
{
    while (isgraph((unsigned char)*text) && *text != '"')
        text++;
    return !*text;
}

static const char *shorten_url(const char *url, const char *page)
{
    size_t document = strcspn(page, "#");
    if (document && strncmp(url, page, document) == 0 && url[document] == '#')
        return url + document;
    const char *host = strstr(page, "://");
    size_t origin = host ? (size_t)(host - page) + 3 + strcspn(host + 3, "/") : 0;
    bool same = origin && strncmp(url, page, origin) == 0 && url[origin] == '/';
    return same && url[origin + 1] != '/' ? url + origin : url;
}

static void put_details(struct buffer *line, const json_t *item, const char *page)
{
    const char *value = json_get_string(item, "value", NULL);
    const char *url = shorten_url(json_get_string(item, "url", ""), page ? page : "");
    int level = (int)json_get_integer(item, "level", 0);
    if (level)
        buffer_printf(line, " h%d", level);
    if (text_equal(value, "unchecked") || text_equal(value, "mixed"))
        buffer_printf(line, " %s", value);
    else if (!text_equal(value, "checked") || !json_get_boolean(item, "checked", false))
        put_quoted(line, " value=", json_object_get(item, "value"));
    put_quoted(line, " placeholder=", json_object_get(item, "placeholder"));
    for (const char *const *state = OUTLINE_STATES; *state; state++)
        if (json_get_boolean(item, *state, false))
            buffer_printf(line, " %s", *state);
    if (*url && strlen(url) <= URL_SHOWN_MAX && is_word(url))
        buffer_printf(line, " %s", url);
    put_quoted(line, " in ", json_object_get(item, "context"));
    if (json_get_integer(item, "omitted", 0))
        buffer_printf(line, " (%d more inside)", (int)json_get_integer(item, "omitted", 0));
}

static void put_item(struct buffer *line, const json_t *item, const char *page)
{
    const char *role = json_get_string(item, "role", ""), *ref = json_get_string(item, "ref", NULL);
    int depth = (int)MIN(MAX(json_get_integer(item, "depth", 0), 0), INDENT_MAX);
    struct rect box = rect_from_json(json_object_get(item, "rect"));
    buffer_printf(line, "%*s%.*s", 2 * depth, "", (int)strcspn(role, "\"[\r\n"), role);
    put_quoted(line, " ", json_object_get(item, "name"));
    if (ref)
        buffer_printf(line, " [%s]", ref);
    else if (box.width)
        buffer_printf(line, " at (%d, %d)", box.x + box.width / 2, box.y + box.height / 2);
    put_details(line, item, page);
}

json_t *excerpt_of_items(const json_t *items, struct excerpt excerpt)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer line = {0};
    size_t room = excerpt.max_chars - NOTE_MAX, index = excerpt.offset;
    for (; index < json_array_size(items); index++) {
        buffer_clear(&line);
        buffer_append_text(&line, text.length ? "\n" : "");
        put_item(&line, json_array_get(items, index), excerpt.url);
        const char *start = buffer_text(&line), *end = skip_characters(start, room);
        if (*end && text.length)
            break;
        room -= MIN(room, count_characters(start));
        buffer_append(&text, start, (size_t)(end - start));
    }
    return finish(&text, excerpt, index < json_array_size(items) ? index : 0,
                  ", or narrow it with ref or depth");
}

/* Text */

static bool needs_escape(const char *at, char before)
{
    if (*at == '_')
        return !isalnum((unsigned char)before) || !isalnum((unsigned char)at[1]);
    if (*at == '<')
        return isalpha((unsigned char)at[1]) || strchr("/!?\2", at[1]);
    return strchr("\\`*[]|", *at);
}

static void put_escaped(struct buffer *out, const char *text)
{
    bool literal = false;
    for (const char *at = text; *at; at++) {
        if (*at == LITERAL_START || *at == LITERAL_END) {
            literal = *at == LITERAL_START;
            continue;
        }
        if (literal && needs_escape(at, at[-1]))
            buffer_put_u8(out, '\\');
        buffer_put_u8(out, (uint8_t)*at);
    }
}

/* The end of the last whole line, or else of the last word, unless that would waste most room. */
static const char *break_before(const char *start, const char *end)
{
    const char *half = start + (end - start) / 2;
    const char *found = memrchr(half, '\n', (size_t)(end - half));
    found = found ? found : memrchr(half, ' ', (size_t)(end - half));
    return found ? found + 1 : end;
}

json_t *excerpt_of_text(const json_t *items, struct excerpt excerpt)
{
    AUTO_BUFFER struct buffer whole = {0};
    for (size_t i = 0; i < json_array_size(items); i++)
        put_escaped(&whole, json_get_string(json_array_get(items, i), "name", ""));
    const char *start = skip_characters(buffer_text(&whole), excerpt.offset);
    const char *end = skip_characters(start, excerpt.max_chars - NOTE_MAX);
    bool more = *end;
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, start, (size_t)((more ? break_before(start, end) : end) - start));
    return finish(&text, excerpt, more ? excerpt.offset + count_characters(buffer_text(&text)) : 0,
                  "");
}
