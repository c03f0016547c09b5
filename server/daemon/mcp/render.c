#include "server/daemon/mcp/render.h"

#include "common/crypto.h"
#include "common/text.h"

#include <inttypes.h>

/* A data: URL or a signed one would fill the result. */
#define URL_BYTES 300

typedef void line_fn(struct buffer *out, const json_t *item);

static const char *text_in(const json_t *object, const char *name)
{
    return json_get_string(object, name, "");
}

static void add_buffer(struct content *content, const struct buffer *text)
{
    content_add_text(content, content_shorten(json_lossy(text->data, text->length)));
}

/* Adds a space and a member. A page chose it, so it cannot start a line and pass for another item.
 */
static void put_member(struct buffer *out, const json_t *object, const char *name)
{
    const char *text = text_in(object, name);
    size_t length = text_fitting(text, text_equal(name, "url") ? URL_BYTES : CONTENT_TEXT_LIMIT);
    if (length)
        buffer_put_u8(out, ' ');
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\n' || text[i] == '\r')
            buffer_append_text(out, "\\n");
        else
            buffer_put_u8(out, (uint8_t)text[i]);
    if (text[length])
        buffer_append_text(out, "…");
}

static void put_number(struct buffer *out, const json_t *object, const char *name, const char *unit)
{
    if (json_is_number(json_object_get(object, name)))
        buffer_printf(out, " %.0f%s", json_number_value(json_object_get(object, name)), unit);
}

static void add_list(struct content *content, const json_t *result, line_fn *put_line)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t index;
    json_t *item;
    if (json_get_boolean(result, "truncated", false))
        buffer_append_text(&text, "(older ones are left out)\n");
    json_array_foreach(json_object_get(result, "items"), index, item) {
        buffer_append_text(&text, index ? "\n-" : "-");
        put_line(&text, item);
    }
    if (index == 0)
        buffer_append_text(&text, "None");
    if (json_object_get(result, "cursor"))
        buffer_printf(&text, "\ncursor: %" PRId64, json_get_integer(result, "cursor", 0));
    add_buffer(content, &text);
}

void render_text(struct content *content, json_t *result)
{
    json_t *text = json_object_get(result, "text");
    if (!json_is_string(text))
        content_add_json(content, result);
    else
        content_add_text(content,
                         json_string_length(text) ? json_incref(text) : json_string("(empty)"));
}

void render_page(struct content *content, json_t *result)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "Page:");
    put_member(&text, result, "title");
    put_member(&text, result, "url");
    add_buffer(content, &text);
    render_text(content, result);
}

static void put_tab(struct buffer *out, const json_t *tab)
{
    const json_t *dialog = json_object_get(tab, "dialog");
    put_member(out, tab, "id");
    if (json_get_boolean(tab, "active", false))
        buffer_append_text(out, " (showing)");
    put_member(out, tab, "url");
    put_member(out, tab, "title");
    if (json_is_object(dialog)) {
        buffer_append_text(out, "; has a dialog:");
        put_member(out, dialog, "kind");
        put_member(out, dialog, "text");
    }
}

void render_tabs(struct content *content, json_t *result)
{
    if (json_object_get(result, "items"))
        add_list(content, result, put_tab);
    else
        content_add_json(content, result);
}

static void put_message(struct buffer *out, const json_t *message)
{
    put_member(out, message, "level");
    buffer_put_u8(out, ':');
    put_member(out, message, "text");
    if (*text_in(message, "url")) {
        buffer_append_text(out, " at");
        put_member(out, message, "url");
    }
    if (json_is_integer(json_object_get(message, "line")))
        buffer_printf(out, ":%" PRId64, json_get_integer(message, "line", 0));
}

void render_console(struct content *content, json_t *result)
{
    add_list(content, result, put_message);
}

static void put_request(struct buffer *out, const json_t *request)
{
    put_member(out, request, "method");
    put_member(out, request, "url");
    put_number(out, request, "status", "");
    put_member(out, request, "mime_type");
    put_number(out, request, "bytes", " bytes");
    put_number(out, request, "duration_ms", " ms");
    put_member(out, request, "error");
    if (json_get_boolean(request, "pending", false))
        buffer_append_text(out, " pending");
}

void render_network(struct content *content, json_t *result)
{
    add_list(content, result, put_request);
}

static void add_output(struct content *content, json_t *result, const char *name, const char *lead)
{
    const char *text = json_string_value(content_shorten(json_object_get(result, name)));
    if (text && *text)
        content_add_text(content, json_sprintf("%s%s", lead, text));
    json_object_del(result, name);
}

void render_command(struct content *content, json_t *result)
{
    add_output(content, result, "stdout", "");
    add_output(content, result, "stderr", "stderr:\n");
    const char *name;
    json_t *member;
    void *rest;
    json_object_foreach_safe(result, rest, name, member)
        if (json_is_false(member))
            json_object_del(result, name);
    content_add_json(content, result);
}

void render_file(struct content *content, json_t *result)
{
    render_text(content, result);
    int64_t last = json_get_integer(result, "last_line", 0);
    if (!json_get_boolean(result, "truncated", false))
        return;
    if (last > 0 && !text_ends_with(text_in(result, "text"), "\n"))
        content_add_text(content, json_sprintf("[Cut within line %" PRId64 " of %" PRId64
                                               ", which is too long. Use a command for its rest.]",
                                               last, json_get_integer(result, "total_lines", 0)));
    else if (last > 0)
        content_add_text(content, json_sprintf("[Cut at line %" PRId64 " of %" PRId64
                                               ". Give lines to read on.]",
                                               last, json_get_integer(result, "total_lines", 0)));
    else
        content_add_text(content, json_string("[There is more than this.]"));
}

void render_edit(struct content *content, json_t *result)
{
    content_add_text(content,
                     json_sprintf("%s was %s", text_in(result, "path"), text_in(result, "action")));
}

/* Short text goes as text, which more clients can show. Anything else would only fill the model's
 * conversation that way. */
static json_t *resource_of(const struct content *content, const json_t *file)
{
    json_t *data = json_object_get(file, "data");
    AUTO_BUFFER struct buffer bytes = {0};
    bool is_short = json_string_length(data) <= CONTENT_TEXT_LIMIT &&
                    crypto_base64_decode(&bytes, json_string_value(data), json_string_length(data));
    json_t *text = is_short && strlen(buffer_text(&bytes)) == bytes.length
                       ? json_string(buffer_text(&bytes))
                       : NULL;
    return json_pack("{ss s{so ss so} s{s[s]}}", "type", "resource", "resource", "uri",
                     console_file_uri(content->console, text_in(file, "path")), "mimeType",
                     json_get_string(file, "type", "application/octet-stream"),
                     text ? "text" : "blob", text ?: json_incref(data), "annotations", "audience",
                     "user");
}

void render_shared_file(struct content *content, json_t *result)
{
    bool is_attached = json_is_string(json_object_get(result, "data"));
    json_auto_t *link = console_link(content->console, "file", text_in(result, "path"));
    content_add_text(content, json_sprintf("The file has %" PRId64
                                           " bytes, and is %s%s. Tell the user that, while this "
                                           "desktop runs, they can save it at %s",
                                           json_get_integer(result, "size", 0),
                                           is_attached ? "attached" : "not attached: ",
                                           text_in(result, "withheld"), json_string_value(link)));
    if (is_attached)
        json_array_append_new(content->blocks, resource_of(content, result));
}

static void put_download(struct buffer *out, const json_t *download)
{
    bool is_released = *text_in(download, "path");
    put_member(out, download, "state");
    buffer_put_u8(out, ':');
    put_member(out, download, is_released ? "path" : "name");
    buffer_put_u8(out, ',');
    put_number(out, download, "size", " bytes of");
    put_member(out, download, "type");
    if (*text_in(download, "reason")) {
        buffer_put_u8(out, ';');
        put_member(out, download, "reason");
    }
}

void render_downloads(struct content *content, json_t *result)
{
    add_list(content, result, put_download);
}
