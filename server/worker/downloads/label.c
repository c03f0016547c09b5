#include "server/worker/downloads/label.h"

#include "common/buffer.h"
#include "common/percent.h"
#include "common/text.h"

#include <strings.h>

#define EXTENSION_MAX 16
#define TYPE_MAX 127
#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+-._"

/* Controls, and what is invisible or reorders the text around it. The joiners, U+200C and U+200D,
 * stay: Persian and emoji need them. */
static bool is_hidden(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0xad || c == 0x61c || c == 0x200b ||
           c == 0x200e || c == 0x200f || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2060 && c <= 0x206f) || c == 0xfeff;
}

static void append_visible(struct buffer *out, const char *text, size_t length)
{
    while (length > 0) {
        uint32_t character;
        size_t size = text_decode_utf8(text, length, &character);
        if (size == 0)
            buffer_append(out, "_", size = 1);
        else if (!is_hidden(character))
            buffer_append(out, text, size);
        text += size;
        length -= size;
    }
}

static char *clean_name(const char *raw, size_t length)
{
    size_t start = length;
    while (start > 0 && raw[start - 1] != '/' && raw[start - 1] != '\\')
        start--;
    AUTO_BUFFER struct buffer visible = {0};
    append_visible(&visible, raw + start, length - start);
    while (visible.length > 0 && strchr(". ", visible.data[visible.length - 1]))
        visible.length--;

    const char *name = buffer_text(&visible);
    name += strspn(name, ".- ");
    if (strlen(name) <= LABEL_NAME_MAX)
        return name[0] ? xstrdup(name) : NULL;
    const char *dot = strrchr(name, '.');
    const char *extension = dot && strlen(dot) <= EXTENSION_MAX ? dot : "";
    return xasprintf("%.*s%s", (int)text_fitting(name, LABEL_NAME_MAX - strlen(extension)), name,
                     extension);
}

static char *name_from_url(const char *url)
{
    const char *authority = url && !strncasecmp(url, "http", 4) ? strstr(url, "://") : NULL;
    if (!authority)
        return NULL;
    const char *path = authority + 3 + strcspn(authority + 3, "/?#");
    size_t length = strcspn(path, "?#");

    AUTO_BUFFER struct buffer decoded = {0};
    percent_decode(&decoded, path, length);
    return clean_name(buffer_text(&decoded), decoded.length);
}

char *label_name(const char *name, const char *url)
{
    char *label = name ? clean_name(name, strlen(name)) : NULL;
    if (!label)
        label = name_from_url(url);
    return label ? label : xstrdup("download");
}

char *label_url(const char *url)
{
    if (!url || !url[0])
        return NULL;
    AUTO_BUFFER struct buffer visible = {0};
    append_visible(&visible, url, text_fitting(url, LABEL_URL_MAX));
    return xstrdup(buffer_text(&visible));
}

static char *media_type(const char *text)
{
    text += strspn(text, " \t");
    size_t first = strspn(text, TOKEN_CHARACTERS);
    size_t second = first && text[first] == '/' ? strspn(text + first + 1, TOKEN_CHARACTERS) : 0;
    if (second == 0 || first + 1 + second > TYPE_MAX)
        return NULL;
    char *type = xstrndup(text, first + 1 + second);
    text_make_lower(type);
    return type;
}

/* Types that a disguised program would claim, and those of common downloads. They are spelt as
 * libmagic spells them, so that they can be compared with the sniffed type. */
static const char *const EXTENSION_TYPES[][2] = {
    {".csv", "text/csv"},
    {".doc", "application/msword"},
    {".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"},
    {".gif", "image/gif"},
    {".gz", "application/gzip"},
    {".htm", "text/html"},
    {".html", "text/html"},
    {".jpeg", "image/jpeg"},
    {".jpg", "image/jpeg"},
    {".json", "application/json"},
    {".mp3", "audio/mpeg"},
    {".mp4", "video/mp4"},
    {".ods", "application/vnd.oasis.opendocument.spreadsheet"},
    {".odt", "application/vnd.oasis.opendocument.text"},
    {".pdf", "application/pdf"},
    {".png", "image/png"},
    {".pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"},
    {".svg", "image/svg+xml"},
    {".tsv", "text/csv"},
    {".txt", "text/plain"},
    {".webp", "image/webp"},
    {".xls", "application/vnd.ms-excel"},
    {".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
    {".xml", "text/xml"},
    {".zip", "application/zip"},
};

char *label_declared_type(const char *content_type, const char *url, const char *name)
{
    char *type = content_type ? media_type(content_type) : NULL;
    if (!type && url && !strncasecmp(url, "data:", strlen("data:")))
        type = media_type(url + strlen("data:"));
    const char *extension = name ? strrchr(name, '.') : NULL;
    for (size_t i = 0; !type && extension && i < ARRAY_SIZE(EXTENSION_TYPES); i++)
        if (!strcasecmp(extension, EXTENSION_TYPES[i][0]))
            type = xstrdup(EXTENSION_TYPES[i][1]);
    return type;
}
