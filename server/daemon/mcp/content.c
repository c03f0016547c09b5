#include "server/daemon/mcp/content.h"

#include "common/text.h"
#include "server/protocol/jobs.h"

#include <inttypes.h>

void content_add_text(struct content *content, json_t *text)
{
    json_array_append_new(content->blocks, json_pack("{ss so}", "type", "text", "text", text));
}

void content_take_notices(json_t *texts, json_t *holder)
{
    size_t index;
    json_t *notice;
    json_array_foreach(json_object_get(holder, "notices"), index, notice)
        json_array_append_new(texts,
                              json_sprintf("Notice: %s", json_get_string(notice, "message", "")));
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

json_t *content_shorten(json_t *string)
{
    const char *text = json_string_value(string);
    size_t length = json_string_length(string);
    if (length <= CONTENT_TEXT_LIMIT)
        return string;
    size_t head = text_fitting(text, CONTENT_TEXT_LIMIT / 2);
    size_t tail = text_fitting(text, length - CONTENT_TEXT_LIMIT / 2);
    AUTO_FREE char *shorter =
        xasprintf("%.*s\n[%zu bytes left out]\n%s", (int)head, text, tail - head, text + tail);
    json_string_set(string, shorter);
    return string;
}

void content_add_json(struct content *content, json_t *result)
{
    const char *name;
    json_t *member;
    json_object_foreach(result, name, member)
        content_shorten(member);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, result);
    content_add_text(content, json_string(json_object_size(result) ? buffer_text(&text) : "Done"));
}

static const char *image_type(const char *format)
{
    static const char *const TYPES[] = {"image/png", "image/jpeg", "image/gif", "image/webp"};
    for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++)
        if (text_equal(text_after(TYPES[i], "image/"), format))
            return TYPES[i];
    return NULL;
}

/* Takes the image out of a result, and leaves the rest. */
static json_t *take_image(json_t *result)
{
    json_t *shot = json_object_get(result, "screenshot") ?: result;
    const char *type = image_type(json_get_string(shot, "format", NULL));
    if (!type || !json_is_string(json_object_get(shot, "image")))
        return NULL;
    json_t *image = json_pack("{ss sO ss}", "type", "image", "data", json_object_get(shot, "image"),
                              "mimeType", type);
    json_object_del(shot, "image");
    json_object_del(shot, "format");
    json_object_del(shot, "seq");
    json_object_del(result, "screenshot");
    return image;
}

/* A screenshot has been made to fit, but a picture from a file is as it was. */
static json_t *refuse_large_picture(const struct content *content, const json_t *result)
{
    int64_t size = (int64_t)json_string_length(json_object_get(result, "image")) / 4 * 3;
    if (!text_equal(json_get_string(result, "type", NULL), "image") || size <= content->max_bytes)
        return NULL;
    return error_to_json(ERROR(ERROR_TOO_LARGE,
                               "the picture has about %" PRId64
                               " bytes, and a result takes %" PRId64
                               "; make a smaller copy, or show it on the screen",
                               size, content->max_bytes));
}

json_t *content_of(struct content content, json_t *body, json_t *preface, render_fn *render)
{
    json_auto_t *texts = json_array();
    json_auto_t *error =
        json_incref(json_object_get(body, "error")) ?: refuse_large_picture(&content, body);
    json_array_extend(texts, preface);
    json_decref(preface);
    content_take_notices(texts, json_object_get(body, "error") ?: body);
    content.blocks = json_array();
    size_t index;
    json_t *text;
    json_array_foreach(texts, index, text)
        content_add_text(&content, json_incref(text));
    if (error) {
        content_add_text(&content, error_text(error));
    } else {
        json_t *image = take_image(body);
        (render ?: content_add_json)(&content, body);
        json_array_append_new(content.blocks, image);
    }
    return json_pack("{so sb}", "content", content.blocks, "isError", error != NULL);
}

json_t *content_of_error(const struct error *err)
{
    json_auto_t *body = outcome_of_error(err);
    return content_of((struct content){0}, body, NULL, NULL);
}

json_t *content_of_text(const char *text)
{
    return json_pack("{s[{ss ss}] sb}", "content", "type", "text", "text", text, "isError", false);
}
