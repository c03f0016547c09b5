#include "server/daemon/mcp/content.h"

#include "common/text.h"

/* The most bytes of one string, such as a command's output. More would crowd out the model's
 * conversation. */
#define TEXT_LIMIT 30000

static void add_text(json_t *content, json_t *text)
{
    json_array_append_new(content, json_pack("{ss so}", "type", "text", "text", text));
}

static void add_notices(json_t *content, json_t *holder)
{
    size_t index;
    json_t *notice;
    json_array_foreach(json_object_get(holder, "notices"), index, notice)
        add_text(content, json_sprintf("Notice: %s", json_get_string(notice, "message", "")));
    json_object_del(holder, "notices");
}

static json_t *error_text(const json_t *error)
{
    const char *performed = json_get_string(error, "performed", "no");
    return json_sprintf("%s: %s%s", json_get_string(error, "code", "internal"),
                        json_get_string(error, "message", ""),
                        text_equal(performed, "no")       ? ""
                        : text_equal(performed, "partly") ? " (it was partly performed)"
                                                          : " (it may have been performed)");
}

static void shorten(json_t *string)
{
    const char *text = json_string_value(string);
    size_t length = json_string_length(string);
    if (length <= TEXT_LIMIT)
        return;
    size_t head = text_fitting(text, TEXT_LIMIT / 2);
    size_t tail = text_fitting(text, length - TEXT_LIMIT / 2);
    AUTO_FREE char *shorter =
        xasprintf("%.*s\n[%zu bytes left out]\n%s", (int)head, text, tail - head, text + tail);
    json_string_set(string, shorter);
}

static json_t *result_text(json_t *result)
{
    const char *name;
    json_t *member;
    json_object_foreach(result, name, member)
        shorten(member);
    if (json_object_size(result) == 0)
        return json_string("Done");
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, result);
    return json_string(buffer_text(&text));
}

/* Takes the image out of a result, and leaves the rest. */
static json_t *take_image(json_t *result)
{
    json_t *shot = json_object_get(result, "screenshot");
    shot = shot ? shot : result;
    const char *format = json_get_string(shot, "format", NULL);
    if (!format || !json_is_string(json_object_get(shot, "image")))
        return NULL;
    json_t *image = json_pack("{ss sO ss}", "type", "image", "data", json_object_get(shot, "image"),
                              "mimeType", text_equal(format, "png") ? "image/png" : "image/jpeg");
    json_object_del(shot, "image");
    json_object_del(shot, "format");
    json_object_del(shot, "seq");
    json_object_del(result, "screenshot");
    return image;
}

json_t *content_of(json_t *body, const char *preface)
{
    json_t *content = json_array(), *error = json_object_get(body, "error");
    if (preface)
        add_text(content, json_string(preface));
    add_notices(content, error ? error : body);
    json_t *image = take_image(body);
    add_text(content, error ? error_text(error) : result_text(body));
    if (image)
        json_array_append_new(content, image);
    return json_pack("{so sb}", "content", content, "isError", error != NULL);
}
